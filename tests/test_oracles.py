import numpy as np
import pytest
from helpers import ORACLES, load_oracle, relative_error

import refpiggy as rp


@pytest.mark.parametrize("name", sorted(path.stem for path in ORACLES.glob("*.npz")))
@pytest.mark.parametrize("method", ["piggyback", "exact"])
def test_reference_files_are_met(name, method):
    model, task, arrays = load_oracle(name)
    image_tol, gradient_tol = (1e-7, 1e-6) if model.smoothing else (1e-5, 1e-3)
    result = rp.gradient(model, task, arrays["target"], method=method, tol=1e-10)
    reference = {key: arrays[f"grad_{key}"] for key in model.PARAMETERS}
    assert np.abs(result.image - arrays["solution"]).max() < image_tol
    assert result.loss == pytest.approx(arrays["loss"], rel=100 * image_tol)
    assert relative_error(result.grads, reference) < gradient_tol
