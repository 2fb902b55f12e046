import numpy as np

import refpiggy as rp


def denoising(count=3, size=8, seed=0):
    return rp.data.noisy(rp.data.cartoons(count, size, seed=seed), 0.1, seed=seed)


def converged_loss(model, data, **options):
    errors = [
        rp.solve(model, task, **options).image - target for task, target in zip(*data, strict=True)
    ]
    return np.mean([np.mean(error**2) / 2 for error in errors])


def small_search(**options):
    """Two starts, mini-batches, growth and a stage's own data: 3 + 3 + 3 + 3 steps."""
    stages = [
        rp.Stage(smoothing=1e-2, keep=1),
        rp.Stage(grow=1, tries=2, optimizer="inertial", data=denoising(2, 7, seed=2)),
    ]
    starts = [rp.TV.random(1, seed=seed) for seed in (0, 1)]
    settings = {
        "steps": 3,
        "inner_iterations": 5,
        "batch_size": 2,
        "validate_every": 2,
        "tol": 1e-2,
    }
    validation = denoising(1, 6, seed=1)
    return rp.learn(
        starts, *denoising(3, 6), stages=stages, validation=validation, **{**settings, **options}
    )


def assert_same_run(first, second):
    assert first.model == second.model
    assert (first.loss, first.step) == (second.loss, second.step)
    for one, other in zip(first.trials, second.trials, strict=True):
        assert one.latest == other.latest
        assert one.training_losses == other.training_losses
        assert one.validation_losses == other.validation_losses
