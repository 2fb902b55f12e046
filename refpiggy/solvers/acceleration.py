"""Fewer iterations: rebalanced steps and extrapolation, applied between blocks of plain steps."""

import numpy as np

from .._arguments import Array
from .engine import Engine
from .statistics import CHANGE
from .steps import balanced_steps


class Accelerator:
    def __init__(self, engine: Engine, scales: Array) -> None:
        self.engine, self.scales = engine, scales
        engine.set_steps(balanced_steps(engine.problem, scales))
        self._anchor, self._epoch_start, self._first = engine.vectors(), 0, 0.0

    def block_length(self, done: int) -> int:
        return 32

    def after_block(self, statistics: Array, done: int) -> None:
        engine, problem = self.engine, self.engine.problem
        steps = np.concatenate([engine.steps.tau, engine.steps.sigma])
        change = np.sqrt(np.sum(statistics[CHANGE] / steps))
        self._first = self._first or change
        if change > 0.2 * self._first and done - self._epoch_start < 0.36 * done:
            return
        now = engine.vectors()
        moved = np.array(
            [
                np.sqrt(np.sum((new[part] - old[part]) ** 2))
                for new, old, side in zip(
                    now, self._anchor, (problem.g, problem.f_star), strict=True
                )
                for part in side.slices
            ]
        )
        if moved.min() > 0:
            shift = np.log(moved / self.scales)
            self.scales = self.scales * np.exp(0.5 * np.clip(shift - shift.mean(), -2.3, 2.3))
            engine.set_steps(balanced_steps(problem, self.scales))
        self._anchor, self._epoch_start, self._first = now, done, 0.0
