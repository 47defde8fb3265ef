"""Trains the embedded bundle from public data. Run it again to resume; docs/model-card.md explains the steps."""

import argparse
import shutil
from pathlib import Path

from model.bundle.files import EMBEDDED, read_bundle, write_bundle
from recipe.captions import make_base_esim
from recipe.corpus import DOMAINS, FILES, Corpus, write_pairs
from recipe.encoder import make_encoder
from recipe.general import Course
from recipe.wordnet import WordNet
from recipe.workshop import Workshop


def main() -> None:
    parser = argparse.ArgumentParser("python -m recipe", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the public data sets, as the model card lists them")
    parser.add_argument("--rebuild_base", action="store_true", help="train the base too, in place of embedded-1")
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"), help="default: %(default)s")
    parser.add_argument("--work", type=Path, default=Path("work"), help="keeps each step's result")
    parser.add_argument("--output", type=Path, default=Path(EMBEDDED))
    flags = parser.parse_args()
    sources = [*(flags.data / name for name in FILES), flags.wordnet / "data.noun"]
    if missing := [str(path) for path in sources if not path.is_file()]:
        parser.error(f"there is no {', '.join(missing)}; docs/model-card.md lists what --data and --wordnet need")
    work = Workshop(flags.work.resolve())
    if not work.dedicate_to(sources):
        parser.error(f"{flags.work} holds steps that were made from other data; choose an empty --work")
    corpus, wordnet = Corpus(flags.data), WordNet(flags.wordnet)
    base = _rebuilt_base(work, corpus, wordnet) if flags.rebuild_base else _shipped_base(work)
    shutil.copytree(work / Course(work, corpus, wordnet, base).run(), flags.output, dirs_exist_ok=True)


def _shipped_base(work: Workshop) -> str:
    write_bundle(read_bundle("embedded-1").unpack(), str(work / "base"))
    return "base"


def _rebuilt_base(work: Workshop, corpus: Corpus, wordnet: WordNet) -> str:
    for domain in DOMAINS:
        write_pairs(corpus.gold_of(domain), work / "gold" / f"{domain}.parquet")
    encoder = make_encoder(work, corpus, wordnet, dev=corpus.folder / "stsb_dev.parquet")
    return make_base_esim(work, corpus, wordnet, encoder, dev=corpus.folder / "snli_dev.parquet")


if __name__ == "__main__":
    main()
