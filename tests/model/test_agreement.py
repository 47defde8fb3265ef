import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import beta

import model
from model.scoring import three_stages
from model.scoring.agreement import RowDisagreement, calibrate, sample_size
from tests.support.jobs import pairs


def disagreement_above(threshold):
    """Confidence is uniform, and a question at confidence c disagrees with the chance (1 - c) / 2."""
    return (1 - threshold) ** 2 / 4


@pytest.mark.parametrize(("agreement", "rows"), [(0.97, 1000), (0.9, 400)])
def test_the_promise_holds_95_times_in_100_and_wastes_little(agreement, rows):
    rng, true = np.random.default_rng(0), []
    for _ in range(1000):
        confidence = rng.random(rows)
        differs = rng.random(rows) < (1 - confidence) / 2
        true.append(
            1 - disagreement_above(calibrate(confidence, np.arange(rows), differs.__getitem__, agreement).threshold)
        )
    assert 0.945 <= np.mean(np.array(true) >= agreement) < 0.99


def test_the_bound_is_clopper_and_pearsons_and_only_confident_questions_are_asked():
    confidence, asked = np.linspace(1, 0, 1000), []
    found = calibrate(confidence, np.arange(1000), lambda rows: asked.extend(rows) or rows % 10 == 9, 0.97)
    errors = (confidence[9::10] >= found.threshold).sum()
    assert found.bound == pytest.approx(1 - beta.ppf(0.95, errors + 1, 1000 - errors))
    assert 1 - beta.ppf(0.95, errors + 2, 999 - errors) < 0.97 <= found.bound
    assert len(asked) < 300


def test_too_little_is_not_sampled():
    assert (sample_size(500, 0.97), sample_size(10**9, 1.0), sample_size(10**9, 0.97)) == (0, 0, 5000)
    assert calibrate(np.ones(20), np.arange(20), np.zeros_like, 0.97) is None


def test_a_row_can_disagree_though_each_of_its_questions_agrees():
    """A row has the first class if the product of its questions' values is at least 0.5."""
    first, strong, owners = np.c_[[0.9, 0.6, 0.6, 0.7]], np.c_[[0.9, 0.95, 0.95, 0.6]], np.array([0, 0, 0, 1])

    def predict(values):
        return np.multiply.reduceat(values[:, 0], [0, 3]) >= 0.5

    disagrees = RowDisagreement(first, np.array([0.9, 0.6, 0.61, 0.7]), owners, strong.__getitem__, predict)
    assert disagrees(np.arange(4)).tolist() == [False, True, False, False]


def three_opinions(rng, rows):
    """The first stage errs with the chance (1 - c) / 2, and the middle one, which is far surer, with 1 - c."""
    confidence = np.stack([rng.random(rows), 1 - rng.random(rows) ** 4 / 2])
    differs = np.vstack([rng.random((2, rows)) < (1 - confidence) / [[2], [1]], np.zeros(rows, bool)])
    return three_stages.Opinions(differs[..., None], confidence, np.arange(rows), predict=np.ravel)


def test_with_a_middle_model_the_promise_holds_too_and_costs_less():
    rng, agreements, costs = np.random.default_rng(0), [], []
    population = three_opinions(rng, 50_000)
    for _ in range(100):
        thresholds = three_stages.calibrate(three_opinions(rng, 1500), 0.25, 0.97).thresholds
        stages = population.stage_numbers(thresholds)
        agreements.append(1 - population.disagreements(thresholds).mean())
        costs.append(0.25 * np.mean(stages >= 1) + np.mean(stages == 2))
    assert np.mean(np.array(agreements) >= 0.97) >= 0.93
    least_with_two_stages = 1 - 2 * 0.03**0.5
    assert np.mean(costs) < 0.8 * least_with_two_stages


@pytest.mark.parametrize("flags", [{}, {"task": "classify", "classes": "pets,cars"}])
def test_rows_that_the_job_rejects_do_not_count_as_agreeing(flags):
    scorer = model.load(escalate_to="cross-encoder/nli-deberta-v3-xsmall", agreement=0.9, precision="float32", **flags)
    german = pa.array(["Die Kinder spielen heute nicht im Garten."] * 60)
    sample = [pa.concat_arrays([pairs(40)["premise"].combine_chunks(), german])] * (1 if flags else 2)
    assert scorer.tuning(sample, rows=10_000).calibration.sampled == 40
    assert scorer.tuning([german] * len(sample), rows=1000) is None
