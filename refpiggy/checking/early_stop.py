"""Recognising a gradient whose iteration was right, but stopped too soon."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._arguments import Array, Parameters
from ..gradients import gradient
from ..gradients.result import mean_gradient
from ..solvers.losses import Loss
from ..solvers.outcome import Progress
from ..solvers.problem import SaddlePoint, State
from ..solvers.sensitivity import parameter_gradients
from ..solvers.steps import Steps, choose_steps
from .reference import Reference, joined, norm

# (steps, steps between two looks): errors oscillate fast at first, and slowly later.
_STAGES = ((30, 1), (70, 1), (200, 5), (700, 20), (2000, 100), (7000, 500))
_MOST_UPDATES = 2e8  # of unknowns, in one replay
_SAME = 1e-3
_CHANCE = 1e-5  # that a random error is as well aligned with one of the replay's
_LEAST_COSINE = 0.7
_FEWEST_FOR_A_DIRECTION = 4


def early_stop(reference: Reference, arrays: Parameters, names: Sequence[str]) -> str | None:
    """A description, if the error is one that the published iteration passes through.

    The user's steps are not known. But whatever they are, the same slow modes remain, so the error
    need only point the same way as that of a replay.
    """
    sizes = {name: norm(reference.grads[name]) or norm(arrays[name]) for name in names}

    def error_of(grads: Parameters) -> Array:
        return joined({n: (grads[n] - reference.grads[n]) / sizes[n] for n in names}, names)

    error = error_of(arrays)
    # So few entries point the same way by chance; only a replay that hits them is evidence.
    furthest = _CHANCE if len(error) < _FEWEST_FOR_A_DIRECTION else np.inf
    # A random direction in d dimensions has a cosine above c with odds near (1 − c²)^((d − 1)/2).
    needed = max(_LEAST_COSINE, np.sqrt(1 - _CHANCE ** (2 / max(len(error) - 1, 1))))
    matches = []
    for what, starts, steps in _settings(reference):
        for stage in _replay(reference, starts, steps, names):
            errors = {count: error_of(grads) for count, grads in stage.items()}
            for count, other in errors.items():
                comparable = norm(error) / 3 < norm(other) < 3 * norm(error)
                aligned = error @ other >= needed * norm(error) * norm(other)
                distance = norm(error - other) / norm(error)
                if comparable and aligned and distance < furthest:
                    matches.append((distance, count, what))
            is_past = max(map(norm, errors.values())) < norm(error) / 3
            if is_past or (matches and min(matches)[0] < _SAME):
                break
        if matches and min(matches)[0] < _SAME:
            break
    if not matches:
        return None
    _, count, what = min(matches)
    return (
        f"too few iterations: the error resembles that after {count:,} step{'s' * (count > 1)} "
        f"{what}. Iterate longer; the adjoint converges later than the saddle point."
    )


def _settings(reference: Reference) -> Iterator[tuple[str, Sequence[State | None], list[Steps]]]:
    problems = reference.subject.problems
    cold, own = [None] * len(problems), [choose_steps(problem) for problem in problems]
    yield "from a cold start", cold, own
    solved = [State(state.x, state.y) for state in reference.states]
    yield "of the adjoint alone", solved, own
    for ratio in (1.0, 0.1):
        norms = [problem.K.norm_bound() or 1.0 for problem in problems]
        yield "from a cold start", cold, [Steps(ratio / each, 1 / ratio / each) for each in norms]


def _replay(
    reference: Reference, starts: Sequence[State | None], steps: list[Steps], names: Sequence[str]
) -> Iterator[dict[int, Parameters]]:
    """Stage by stage, the gradients after some numbers of steps."""
    subject, states, done = reference.subject, list(starts), 0
    unknowns = sum(sum(problem.K.shape) for problem in subject.problems)
    for length, every in _STAGES:
        if done and (done + length) * unknowns > _MOST_UPDATES:
            return
        seen = []
        for k, (problem, sample) in enumerate(zip(subject.problems, subject.samples, strict=True)):
            states[k], grads = _run(problem, sample.loss, states[k], steps[k], names, length, every)
            seen.append(grads)
        if any(len(each) * every < length for each in seen):
            return
        looks = enumerate(zip(*seen, strict=True), start=1)
        yield {done + look * every: mean_gradient(parts) for look, parts in looks}
        done += length


def _run(
    problem: SaddlePoint,
    loss: Loss,
    start: State | None,
    steps: Steps,
    names: Sequence[str],
    length: int,
    every: int,
) -> tuple[State, list[Parameters]]:
    seen, steps = [], steps.by_block(problem)

    def record(progress: Progress) -> None:
        if np.isfinite(progress.residual):
            seen.append(parameter_gradients(problem, progress.state(), steps, loss, names)[1])

    result = gradient(
        problem,
        loss,
        wrt=names,
        iterations=length,
        start=start,
        steps=steps,
        callback=record,
        every=every,
    )
    return result.state, seen
