import numpy as np
import pytest

from recipe.calibration import calibration


def test_a_known_bias_and_sharpness_are_undone():
    rng, bias = np.random.default_rng(0), np.array([-0.6, 0.2, 0.4])
    honest = 2 * rng.normal(size=(2, 10_000, 3))
    labels = (honest + rng.gumbel(size=honest.shape)).argmax(axis=2)
    shift, temperature = calibration(list(zip(1.7 * honest + bias, labels, strict=True)))
    assert shift - shift.mean() == pytest.approx(-bias, abs=0.08)
    assert temperature == pytest.approx(1.7, abs=0.06)
