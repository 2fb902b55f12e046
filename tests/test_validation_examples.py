"""The studies' own tools must be able to fail."""

import numpy as np
import pytest

import refpiggy as rp
from validation import examples
from validation.studies import methods_table


def test_distance_is_relative_and_covers_the_given_parameters():
    reference = {"a": np.array([3.0, 4.0]), "b": np.array(100.0)}
    assert examples.distance({"a": np.array([3.0, 5.0])}, reference) == pytest.approx(0.2)
    assert examples.distance({"a": np.ones(2)}, {"a": np.zeros(2)}) == np.inf


def test_a_task_class_without_an_example_is_noticed(monkeypatch):
    assert examples.tasks_without_example() == []
    monkeypatch.delitem(examples.TASKS, "Deblurring")
    assert examples.tasks_without_example() == ["Deblurring"]


def test_the_table_catches_a_pullback_that_is_one_percent_off(monkeypatch, tmp_path):
    right = rp.functions.GroupNorm.prox_pullback

    def wrong(*arguments):
        return {name: 1.01 * part for name, part in right(*arguments).items()}

    monkeypatch.setattr(rp.functions.GroupNorm, "prox_pullback", wrong)
    monkeypatch.setattr(rp, "MODELS", {"TV": rp.TV})
    monkeypatch.setattr(methods_table, "output_path", tmp_path.joinpath)
    failed = [finding.claim for finding in methods_table.run(quick=True) if not finding.holds]
    assert failed == ["TV, Denoising: differences agree"]
