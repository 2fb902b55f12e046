"""Fewer iterations: over-relaxed steps, rebalanced and extrapolated between blocks of them.

The run is cut into epochs of growing length. After each, every block's step follows the distance
that the block has moved. Within one, Anderson's method extrapolates from the last few blocks; on
the adjoint, whose iteration is linear, that is a Krylov method.
"""

import numpy as np

from .._arguments import Array
from .engine import Engine
from .statistics import CHANGE, dot, norm
from .steps import balanced_steps

RELAXATION = 1.8
_EPOCH_SHARE = 0.36  # of all steps so far
_EPOCH_DECREASE = 0.01
_LARGEST_REBALANCE = 10.0
_SAMPLED_ENTRIES = 2_000_000  # distances of larger problems are measured on some lines only
_ANDERSON_AFTER = 400
_ANDERSON_DEPTH = 8
_ANDERSON_BYTES = 200_000_000


class Anderson:
    """Anderson's type II extrapolation, which falls back when it makes the next move longer."""

    def __init__(self, start: Array, depth: int) -> None:
        self._input, self._count = start, 0
        self._moves, self._outputs = np.empty((2, depth, len(start)))  # differences, as a ring
        self._gram = np.zeros((depth, depth))
        self._last: tuple[Array, Array, float] | None = None

    def next_input(self, output: Array) -> Array:
        move = output - self._input
        length, last, depth = norm(move), self._last, len(self._gram)
        self._last, self._input = (move, output, length), output
        if last is None:
            return output
        if self._count and not length < 1.5 * last[2]:
            self._last, self._input, self._count = None, last[1], 0
            return self._input
        slot, self._count = self._count % depth, self._count + 1
        np.subtract(move, last[0], out=self._moves[slot])
        np.subtract(output, last[1], out=self._outputs[slot])
        used = min(self._count, depth)
        moves = self._moves[:used]
        self._gram[slot, :used] = self._gram[:used, slot] = [dot(m, moves[slot]) for m in moves]
        gram = self._gram[:used, :used]
        if ridge := 1e-10 * (np.trace(gram) + length**2):
            shares = np.linalg.solve(gram + ridge * np.eye(used), [dot(m, move) for m in moves])
            self._input = output - np.einsum("k,kn->n", shares, self._outputs[:used])
        return self._input


class Accelerator:
    def __init__(self, engine: Engine, scales: Array) -> None:
        self.engine, self.scales = engine, scales
        sides = engine.primal, engine.dual
        self._blocks = [
            side.array[0, side.layout.margin :][: side.layout.lines, span.columns]
            for side in sides
            for span in side.layout.spans
        ]
        size = sum(block.size for block in self._blocks)
        self._stride = 1 + size // _SAMPLED_ENTRIES
        self._depth = min(_ANDERSON_DEPTH, _ANDERSON_BYTES // (16 * size + 1) - 3)
        self._begin_epoch(0)

    def _begin_epoch(self, done: int) -> None:
        self.engine.set_steps(balanced_steps(self.engine.problem, self.scales), RELAXATION)
        self._steps = np.concatenate([self.engine.steps.tau, self.engine.steps.sigma])
        self._anchors = [block[:: self._stride].copy() for block in self._blocks]
        self._epoch_start, self._first_change = done, 0.0
        self.block_length = 16 if done < 128 else 32 if done < 4000 else 64
        self._anderson = None
        if done >= _ANDERSON_AFTER and self._depth > 1:
            self._anderson = Anderson(self._read(), self._depth)

    def _read(self) -> Array:
        """The iterates in the norm in which a step is non-expansive, nearly."""
        pairs = zip(self._blocks, self._steps, strict=True)
        return np.concatenate([(block * step**-0.5).ravel() for block, step in pairs])

    def _write(self, vector: Array) -> None:
        parts = np.split(vector, np.cumsum([block.size for block in self._blocks])[:-1])
        for block, part, step in zip(self._blocks, parts, self._steps, strict=True):
            np.multiply(part.reshape(block.shape), step**0.5, out=block)
        self.engine.refresh()

    def _rebalance(self) -> None:
        pairs = zip(self._blocks, self._anchors, strict=True)
        moved = np.array([norm(block[:: self._stride] - anchor) for block, anchor in pairs])
        # A block that has not moved says nothing about its step.
        moving = moved > 0
        if moving.sum() > 1:
            shifts = np.log(moved[moving] / self.scales[moving])
            limit = np.log(_LARGEST_REBALANCE)
            self.scales = self.scales.copy()
            self.scales[moving] *= np.exp(np.clip(shifts - shifts.mean(), -limit, limit) / 2)

    def after_block(self, statistics: Array, done: int) -> None:
        change = np.sqrt(np.sum(statistics[CHANGE] / self._steps))
        self._first_change = self._first_change or change
        is_long = done - self._epoch_start >= _EPOCH_SHARE * done
        if is_long or change < _EPOCH_DECREASE * self._first_change:
            self._rebalance()
            self._anderson = None  # freed before the next one is allocated
            self._begin_epoch(done)
        elif self._anderson:
            output = self._read()
            if (following := self._anderson.next_input(output)) is not output:
                self._write(following)
