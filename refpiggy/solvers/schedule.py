"""The order in which threads sweep over the strips of a large problem.

A step on strip s needs only that the step before has passed strip s + 1. So several steps can
travel down the image close behind each other, on different threads, and share what is in the
cache. Every entry gets the same arithmetic as in whole steps, at any thread count.
"""

import queue
from collections.abc import Callable
from concurrent.futures import CancelledError

from ..operators.program import Program
from ..threads import map_in_threads

_STEPS_PER_SWEEP = 3
_CACHED_STRIPS = 16  # about what stays in one core's last cache
_STRIP_BYTES = 2_000_000
_LEAST_BYTES_FOR_THREAD = 2_500_000  # below this, threads mostly wait for the interpreter


def strip_count(size: int, threads: int) -> int:
    """For a problem of `size` bytes: as many strips for each busy thread, and at least two."""
    busy = max(1, min(threads, int(size // _LEAST_BYTES_FOR_THREAD)))
    return busy * max(round(size / _STRIP_BYTES / busy), min(busy, 2))


def sweep(visit: Callable[[int, int], None], steps: int, strips: int, threads: int) -> None:
    """Call `visit(step, strip)` for all pairs, in an order that equals whole steps.

    Front f of a sweep takes its first step on strip f, its second on strip f − 1, and so on.
    """
    threads = max(1, min(threads, strips // 2, steps))
    depth = max(1, min(_STEPS_PER_SWEEP, strips // (4 * threads), steps // (4 * threads)))
    fronts = strips + depth - 1
    # Moving a strip between distant cores costs more than a step. But if threads keep their
    # strips, the lower ones idle at first, and the upper ones at the end.
    keeps_strips = strips <= _CACHED_STRIPS * threads and steps >= 4 * threads * depth

    def owner(number: int, front: int) -> int:
        return front * threads // fronts if keeps_strips else number % threads

    # A token for each front that another thread has passed; False aborts.
    above: list[queue.SimpleQueue[bool]] = [queue.SimpleQueue() for _ in range(threads)]
    earlier: list[queue.SimpleQueue[bool]] = [queue.SimpleQueue() for _ in range(threads)]

    def travel(thread: int) -> None:
        def is_foreign(number: int, front: int) -> bool:
            return number >= 0 and 0 <= front < fronts and owner(number, front) != thread

        try:
            for number, first in enumerate(range(0, steps, depth)):
                for front in range(fronts):
                    if owner(number, front) != thread:
                        continue
                    if is_foreign(number, front - 1) and not above[thread].get():
                        raise CancelledError
                    if is_foreign(number - 1, front + depth) and not earlier[thread].get():
                        raise CancelledError
                    for step in range(first, min(first + depth, steps)):
                        if 0 <= (strip := front - step + first) < strips:
                            visit(step, strip)
                    if is_foreign(number, front + 1):
                        above[owner(number, front + 1)].put(True)
                    if is_foreign(number + 1, front - depth):
                        earlier[owner(number + 1, front - depth)].put(True)
        except BaseException:
            for waiting in above + earlier:
                waiting.put(False)
            raise

    map_in_threads(travel, range(threads), threads)


def skew(forward: Program, backward: Program) -> tuple[dict[int, int], dict[int, int], int, int]:
    """How many lines each vector must run ahead of y, so that strips can go one after another.

    Returns that for the vectors of both programs, for x, and the height that a strip needs.
    """
    shifts: list[dict[int, int]] = []
    lowest = highest = lead = 0
    for program in (forward, backward):
        shift = {1: lead, 0: lead}
        for each in reversed(program.passes):
            up, down = each.runs.reach if each.runs else (0, 0)
            here = shift.setdefault(each.target, lead)
            shift[each.source] = max(shift.get(each.source, 0), here + max(down, 0))
            lowest, highest = min(lowest, here + up), max(highest, shift[each.source])
        shifts.append(shift)
        lead = shift[0]
    return shifts[0], shifts[1], shifts[0][0], highest - lowest
