"""Lays a problem out in memory, binds the calls of a step to it, and runs steps."""

import functools
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .._arguments import Array
from ..memory import require_memory
from ..operators.program import Action, Work, whole
from ..threads import raise_if_cancelled
from .iteration import Strip, step
from .losses import Loss, SquaredError
from .problem import SaddlePoint, State
from .schedule import skew, strip_count, sweep
from .sensitivity import Linearization
from .sides import Side
from .statistics import CHANGE, line_statistics
from .steps import Steps

_SMALLEST_SHARED_BYTES = 6_000_000  # below this, handing work to threads costs more than it saves
_BYTES_BETWEEN_INTERRUPTS = 4_000_000_000


class Engine:
    """Steps on the saddle point alone, with the adjoint of a `Loss` riding along, or on the
    adjoint alone at a fixed `Linearization`."""

    def __init__(
        self,
        problem: SaddlePoint,
        rider: Loss | Linearization | None,
        threads: int,
        backend: str,
    ) -> None:
        self.problem, self.rider, self.threads = problem, rider, threads
        self._forward, self._backward = problem.programs(backend)
        lanes = 2 if isinstance(rider, Loss) else 1
        self._keeps_x_bar = problem.K.shape[1] < problem.K.shape[0]
        kept = self._forward.layouts[0 if self._keeps_x_bar else 1]
        layouts = [*self._forward.layouts, *self._backward.layouts[2:], kept]
        self.bytes = 8 * lanes * sum(layout.shape[0] * layout.shape[1] for layout in layouts)
        require_memory(2.2 * self.bytes, f"Iterating on {sum(problem.K.shape):,} unknowns")
        self.primal = Side(layouts[0], problem.g, lanes)
        self.dual = Side(layouts[1], problem.f_star, lanes)
        self._kept = kept.allocate(lanes)
        ends = (
            [self._kept, self.dual.array] if self._keeps_x_bar else [self.primal.array, self._kept]
        )
        self._forward_vectors = ends + self._forward.temporaries(lanes)
        self._backward_vectors = [self.dual.array, self.primal.array]
        self._backward_vectors += self._backward.temporaries(lanes)
        self._loss_by_y: Array | None = None
        self._pool: ThreadPoolExecutor | None = None

    def load(self, start: State) -> None:
        """Copy a state in; `set_steps` must follow."""
        for side, lanes in ((self.primal, (start.x, start.X)), (self.dual, (start.y, start.Y))):
            first = 1 if isinstance(self.rider, Linearization) else 0
            for vector, lane in zip(lanes[first:], side.array, strict=False):
                if vector is not None:
                    side.layout.pack(vector, lane)

    def vectors(self) -> list[Array]:
        """Flat copies of x and y for each lane in turn."""
        sides = self.primal, self.dual
        return [side.layout.unpack(side.array[k]) for k in range(len(self._kept)) for side in sides]

    def set_steps(self, steps: Steps, relaxation: float = 1.0) -> None:
        """Over-relaxation needs a single lane, and steps with ω = 1."""
        self.steps, self._relaxation = steps, relaxation
        tau, sigma = steps.tau, steps.sigma
        omega = steps.omega if relaxation == 1 else 2 / relaxation - 1
        if isinstance(at := self.rider, Linearization):
            self.primal.freeze(at.x, at.s, tau)
            self.dual.freeze(at.y, at.t, sigma)
        gains = sigma if self._keeps_x_bar else sigma * (1 + omega)
        forward = self._forward.work(self._forward_vectors, gains, self._keeps_x_bar, self.threads)
        backward = self._backward.work(self._backward_vectors, -tau, True, self.threads)
        ahead, behind, x_shift, reach = skew(self._forward, self._backward)
        by_x, by_y = self._loss_work()
        stages = [
            [(x_shift, work) for work in by_x],
            [(behind[vector], work) for vector, work in backward],
            [(x_shift, work) for work in self.primal.prox_work(tau)],
            [(ahead[vector], work) for vector, work in forward],
            [(0, work) for work in by_y],
            [(0, work) for work in self.dual.prox_work(sigma)],
        ]
        lines = self.primal.layout.lines
        has_strips = all(work.by_lines for stage in stages for _, work in stage)
        most = max(lines // max(reach, 1), 1) if has_strips else 1
        count = min(strip_count(self.bytes, self.threads), most)
        self._shares_calls = most < 4 and self.threads > 1 and self.bytes > _SMALLEST_SHARED_BYTES
        edges = [-lines - reach, *(lines * k // count for k in range(1, count)), lines]
        self._strips, self._windows = [], []
        for top, bottom in itertools.pairwise(edges):

            def window(shift: int, top: int = top, bottom: int = bottom) -> tuple[int, int]:
                return min(max(top + shift, 0), lines), min(bottom + shift, lines)

            calls = [
                _in_sequence([self._bind(work, *window(shift)) for shift, work in stage])
                for stage in stages
            ]
            x = self.primal.lines(self.primal.array, *window(x_shift))
            y = self.dual.lines(self.dual.array, *window(0))
            kept = self.dual.lines(self._kept, *window(x_shift if self._keeps_x_bar else 0))
            self._strips.append(Strip(x, y, kept, self._keeps_x_bar, omega, relaxation, *calls))
            self._windows.append((window(x_shift), window(0)))
        self.refresh()

    def _bind(self, work: Work, first: int, last: int) -> Action:
        if not (self._shares_calls and work.by_lines):
            return work.bind(first, last)
        cuts = np.linspace(first, last, self.threads + 1).astype(int).tolist()
        mine, *others = (work.bind(*pair) for pair in itertools.pairwise(cuts))

        def share() -> None:
            assert self._pool is not None
            pending = [self._pool.submit(action) for action in others]
            mine()
            for future in pending:
                future.result()

        return share

    def _loss_work(self) -> tuple[list[Work], list[Work]]:
        """What adds −τ∇ₓℓ to X, and what adds σ∇ᵧℓ to Y."""
        rider, primal, dual = self.rider, self.primal, self.dual
        tau, sigma = self.steps.tau, self.steps.sigma

        if rider is None:
            return [], []
        if isinstance(rider, Linearization):
            by_y = np.zeros(0) if rider.loss_by_y is None else rider.loss_by_y
            for_x = primal.difference_work(None, rider.loss_by_x, tau)
            return for_x, dual.difference_work(None, by_y, -sigma)
        if isinstance(rider, SquaredError) and rider.leading in np.cumsum(self.problem.g.sizes):
            return primal.difference_work(
                primal.array[0], rider.target, -tau / len(rider.target)
            ), []

        def drive_x() -> None:
            _, by_x, self._loss_by_y = self.evaluate(rider)
            primal.add(by_x, -tau)

        def drive_y() -> None:
            if self._loss_by_y is not None:
                dual.add(self._loss_by_y, sigma)

        return [whole(drive_x)], [whole(drive_y)]

    def leading(self, size: int) -> Array:
        """The first entries of the first lane of x."""
        layout, lane = self.primal.layout, self.primal.array[0]
        blocks = [layout.unpack_block(k, lane) for k, _ in self.primal.leading_blocks(size)]
        return (blocks[0] if len(blocks) == 1 else np.concatenate(blocks))[:size]

    def evaluate(self, loss: Loss) -> tuple[float, Array, Array | None]:
        if loss.leading is None:
            return loss(*self.vectors()[:2])
        return loss(self.leading(loss.leading), None)

    def _with_pool(self, action: Callable[[], None]) -> None:
        with np.errstate(all="ignore"):  # divergence shows in the residuals
            if not self._shares_calls:
                return action()
            with ThreadPoolExecutor(self.threads - 1) as self._pool:
                return action()

    def refresh(self) -> None:
        """Call after changing x from outside."""
        if not self._keeps_x_bar:
            self._with_pool(_in_sequence([strip.apply_K for strip in self._strips]))

    def advance(self, count: int) -> Array:
        """Run `count` ≥ 1 steps, and return `line_statistics` of the last one, summed over lines.

        The result is indexed [statistic, lane, block], with the blocks of x before those of y.
        """
        sides, strips, lanes = (self.primal, self.dual), self._strips, len(self._kept)
        sums = [np.zeros((s.layout.lines, 3, lanes, len(s.layout.spans))) for s in sides]

        def visit(number: int, index: int, measured: int) -> None:
            if number != measured:
                return step(strips[index])
            windows = self._windows[index]
            before = [
                s.array[:, s.layout.margin + a : s.layout.margin + b].copy()
                for s, (a, b) in zip(sides, windows, strict=True)
            ]
            step(strips[index])
            for side, old, (first, _), out in zip(sides, before, windows, sums, strict=True):
                line_statistics(
                    side.array, old, side.layout.columns, side.layout.margin, first, out
                )

        def run(batch: int, measured: int) -> None:
            if len(strips) == 1:
                for _ in range(batch - 1):
                    step(strips[0])
                visit(batch - 1, 0, measured)
            else:
                threads = 1 if self._shares_calls else self.threads
                sweep(functools.partial(visit, measured=measured), batch, len(strips), threads)

        most = min(max(_BYTES_BETWEEN_INTERRUPTS // self.bytes, 12 * self.threads), 20_000)
        for done in range(0, count, most):
            raise_if_cancelled()
            self._with_pool(functools.partial(run, min(most, count - done), count - done - 1))
        statistics = np.concatenate([part.sum(axis=0) for part in sums], axis=-1)
        statistics[CHANGE] /= self._relaxation**2
        return statistics


def _nothing() -> None:
    pass


def _in_sequence(actions: Sequence[Action]) -> Any:
    if len(actions) < 2:
        return actions[0] if actions else _nothing

    def run() -> None:
        for action in actions:
            action()

    return run
