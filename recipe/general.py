"""The embedded ESIM: the base one, taught general text without forgetting captions."""

import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import model
from recipe.captions import TEACHER
from recipe.corpus import MORE_PROSE, Corpus, Pair, half_by_premise, read_pairs, write_pairs
from recipe.rule_pairs import Edits, unrelated
from recipe.selection import most_doubtful
from recipe.workshop import Workshop

_QUESTIONS = {"generated_unlabelled": 36_000, "wikisplit_unlabelled": 5_000, "creak_unlabelled": 4_000}
_CAPTIONS, _UNRELATED, _SWAPS, _NUMBERS, _NAMES = 90_000, 14_000, 12_000, 4_000, 4_000
_KEPT_TWINS = 0.6
_LONGEST_WORDS = 70


def make_general_esim(work: Workshop, corpus: Corpus, base: str) -> str:
    """Gives the name of the finished bundle, which keeps the word vectors and the encoder of `base`."""
    prose = corpus.gold_of("prose") + [pair for name in MORE_PROSE for pair in corpus.read(name)]
    prose = [pair for pair in prose if len(f"{pair.premise} {pair.hypothesis}".split()) <= _LONGEST_WORDS]

    def made(name: str, make: Callable[[], list[Pair]]) -> str:
        if not (work / name).exists():
            write_pairs(make(), work / name)
        return name

    def teach() -> None:
        student = model.load(work / base, embeddings="none")
        questions = made(
            "general_questions.parquet",
            lambda: [
                pair for name, count in _QUESTIONS.items() for pair in most_doubtful(student, corpus.read(name), count)
            ],
        )
        work.label("general_answers", questions, nli_model=TEACHER, embeddings="none")

    def lesson(number: int, start: str, more: list[str], **flags: object) -> str:
        rng = random.Random(number)
        # The base's own scores on captions carry over what its teacher taught it there.
        captions = made(f"captions{number}.parquet", lambda: rng.sample(corpus.gold_of("captions"), _CAPTIONS))
        work.label(f"remembered{number}", captions, model=work / base, embeddings="none", precision="float32")
        sources = [
            made("prose.parquet", lambda: prose),
            made(
                f"by_rule{number}.parquet", lambda: corpus.allowed(_by_rule(prose, corpus.gold_of("captions"), number))
            ),
            f"remembered{number}",
        ]
        dev = made(
            "choosing.parquet", lambda: half_by_premise(read_pairs(corpus.folder / "mnli_dev_matched.parquet"), 0)
        )
        name = f"general{number}"
        objectives = "labels,teacher_scores=2"
        work.train(name, sources + more, start, objectives=objectives, batch_size=128, dev=work / dev, **flags)
        return name

    with ThreadPoolExecutor(1) as beside:
        teaching = beside.submit(teach)
        first = lesson(1, base, [], epochs=2, learning_rate=2e-3, set=_dropout(0.15))
        teaching.result()
    return lesson(2, first, ["general_answers"], epochs=2, learning_rate=1.2e-3, seed=1)


def _dropout(share: float) -> list[str]:
    return [f"esim.dropout={share}", f"esim.classifier_dropout={share}"]


def _by_rule(prose: list[Pair], captions: list[Pair], seed: int) -> list[Pair]:
    rng = random.Random(seed)
    edits = Edits(prose + rng.sample(captions, len(captions) // 10), rng)

    def some(twins: Iterator[list[Pair]], count: int) -> list[Pair]:
        return [pair for both in islice(twins, count) for pair in both[: 1 + (rng.random() < _KEPT_TWINS)]]

    return [
        *unrelated(prose, _UNRELATED, rng),
        *some(edits.swapped_roles(), _SWAPS),
        *some(edits.changed_numbers(), _NUMBERS),
        *some(edits.changed_names(), _NAMES),
    ]
