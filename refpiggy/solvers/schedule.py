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


def sweep(visit: Callable[[int, int], None], steps: int, strips: int, threads: int) -> None:
    """Call `visit(step, strip)` for all pairs, in an order that equals whole steps."""
    threads = max(1, min(threads, strips // 2, steps))
    depth = max(1, min(_STEPS_PER_SWEEP, strips // (4 * threads), steps // (4 * threads)))
    firsts = range(0, steps, depth)
    # One token for each strip that the preceding sweep has left behind; False aborts.
    cleared: list[queue.SimpleQueue[bool]] = [queue.SimpleQueue() for _ in range(threads)]
    for _ in range(strips):
        cleared[0].put(True)

    def travel(thread: int) -> None:
        mine, following = cleared[thread], cleared[(thread + 1) % threads]
        try:
            for first in firsts[thread::threads]:
                count = min(depth, steps - first)
                for front in range(-1, strips + count - 1):
                    if front + 1 < strips and not mine.get():
                        raise CancelledError
                    for behind in range(max(0, front - strips + 1), min(count, front + 1)):
                        visit(first + behind, front - behind)
                    if front >= count - 1:
                        following.put(True)
        except BaseException:
            for waiting in cleared:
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
