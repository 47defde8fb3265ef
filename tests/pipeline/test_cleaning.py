"""The guides' recipes for a cleaned data set, run from the pages themselves."""

import re
import shlex
from itertools import product

import pandas as pd
import pytest

from pipeline import run
from tests.support.jobs import ROOT, manifest, pairs, save, with_column

pytestmark = pytest.mark.usefixtures("no_runner")


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs a page from one of its headings to its end."""
    monkeypatch.chdir(tmp_path)

    def from_heading(page, heading):
        text = (ROOT / "docs" / page).read_text().partition(f"\n## {heading}\n")[2]
        (_, command), (_, code) = re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
        assert run.main(shlex.split(command)[2:]) == 0
        exec(code, {})

    return from_heading


def test_the_rows_under_the_cut_are_dropped_and_they_are_the_flipped_ones(follow, tmp_path):
    labels = pairs(600)["label"].to_pylist()
    flipped = [at for at, label in enumerate(labels) if label == "contradiction"][:30]
    given = ["Entailment " if at in flipped else label for at, label in enumerate(labels)]
    table = with_column(pairs(600), "label", [*given[:-1], None])
    save(with_column(table, "premise", [None, *table["premise"].to_pylist()[1:]]), tmp_path / "pairs.parquet")
    follow("labelling.md", "Drop the wrong labels")

    cleaned = pd.read_parquet("cleaned.parquet")
    dropped = set(range(1, 600)) - set(cleaned["id"])
    assert len(dropped) == pytest.approx(manifest("audited")["label_noise"]["rows"], abs=5)
    assert dropped <= set(flipped)
    assert len(dropped) >= 2 / 3 * len(flipped)
    assert (cleaned["source_row"] == cleaned["id"]).all()
    assert 599 not in dropped


def test_without_an_estimate_no_row_is_dropped(follow, tmp_path):
    save(pairs(5), tmp_path / "pairs.parquet")
    follow("labelling.md", "Drop the wrong labels")
    assert len(pd.read_parquet("cleaned.parquet")) == 5


def test_one_of_each_group_of_duplicates_is_kept_and_the_others_name_it(follow):
    same, other = "The striker scored twice in the final.", "Simmer the onions."
    words = ["in", "the", "cup", "final", "the", "home", "striker", "scored", "twice", "at", "last"]
    spellings = product(*((word, word.upper()) for word in words))
    alike = [" ".join(spelling) for spelling in spellings]
    pd.DataFrame({"text": [" ", *[same] * 200, other, *alike, other]}).to_csv("posts.csv")
    follow("one-column.md", "Embeddings")

    kept, duplicates = pd.read_parquet("kept.parquet"), pd.read_parquet("duplicates.parquet")
    assert list(zip(kept["text"], kept["source_row"], strict=True)) == [(same, 1), (other, 201), (alike[0], 202)]
    originals = [each["source_row"] for each in duplicates["duplicate_of"]]
    assert originals == [1] * 199 + [202] * (len(alike) - 1) + [201]
