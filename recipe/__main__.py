"""Trains the embedded bundle from public data. Run it again to resume; docs/model-card.md explains the steps."""

import argparse
import shutil
from pathlib import Path

from model.bundle.files import EMBEDDED, read_bundle, write_bundle
from recipe.captions import make_base_esim
from recipe.close_study import CloseStudy
from recipe.corpus import DOMAINS, FILES, Corpus, write_pairs
from recipe.encoder import make_encoder
from recipe.general import Course
from recipe.wordnet import WordNet
from recipe.workshop import Workshop


def main() -> None:
    parser = argparse.ArgumentParser("python -m recipe", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the public data sets, as the model card lists them")
    parser.add_argument("--rebuild_base", action="store_true", help="make embedded-1 and embedded-2 anew too")
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"), help="for --rebuild_base")
    parser.add_argument("--work", type=Path, default=Path("work"), help="keeps each step's result")
    parser.add_argument("--output", type=Path, default=Path(EMBEDDED))
    flags = parser.parse_args()
    sources = [flags.data / name for name in FILES]
    if flags.rebuild_base:
        sources.append(flags.wordnet / "data.noun")
    if missing := [str(path) for path in sources if not path.is_file()]:
        parser.error(f"there is no {', '.join(missing)}; docs/model-card.md lists what --data and --wordnet need")
    work = Workshop(flags.work.resolve())
    if not work.dedicate_to(sources):
        parser.error(f"{flags.work} holds steps that were made from other data; choose an empty --work")
    corpus = Corpus(flags.data)
    if flags.rebuild_base:
        wordnet = WordNet(flags.wordnet)
        base = _rebuilt_base(work, corpus, wordnet)
        general = Course(work, corpus, wordnet, base).run()
    else:
        base, general = _shipped(work, "embedded-1"), _shipped(work, "embedded-2")
    shutil.copytree(work / CloseStudy(work, corpus, base, general).run(), flags.output, dirs_exist_ok=True)


def _shipped(work: Workshop, name: str) -> str:
    write_bundle(read_bundle(name).unpack(), str(work / name))
    return name


def _rebuilt_base(work: Workshop, corpus: Corpus, wordnet: WordNet) -> str:
    for domain in DOMAINS:
        write_pairs(corpus.gold_of(domain), work / "gold" / f"{domain}.parquet")
    encoder = make_encoder(work, corpus, wordnet, dev=corpus.folder / "stsb_dev.parquet")
    return make_base_esim(work, corpus, wordnet, encoder, dev=corpus.folder / "snli_dev.parquet")


if __name__ == "__main__":
    main()
