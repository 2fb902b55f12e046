"""Constant factors between gradients, and where they usually come from."""

import itertools

import numpy as np

from .reference import Subject


def _origins(subject: Subject) -> list[tuple[float, list[str]]]:
    """Each usual factor above 0 with the slips that make it, the fewest slips first."""
    sample, count = subject.samples[0], len(subject.samples)
    pixels = sample.loss.leading or subject.problems[0].K.shape[1]
    choices: list[list[tuple[float, str]]] = [
        [(2.0, "the loss lacks its 1/2"), (0.5, "the loss has a 1/2 too many")]
    ]
    for size, what in ((pixels, "pixels" if sample.task else "entries"), (count, "samples")):
        if size > 1:
            where = f"over the {size} {what} where the reference takes the"
            choices.append([(size, f"a sum {where} mean"), (1 / size, f"a mean {where} sum")])
    return [
        (float(np.prod([factor for factor, _ in slips])), [text for _, text in slips])
        for number in range(1, len(choices) + 1)
        for groups in itertools.combinations(choices, number)
        for slips in itertools.product(*groups)
    ]


def describe_factor(subject: Subject, factor: float, slack: float) -> tuple[str, str] | None:
    """The kind and text of a usual factor within the relative `slack` of this one, if any."""
    if abs(factor + 1) <= slack:
        return "sign", "the sign is wrong"
    near = [each for each in _origins(subject) if abs(abs(factor) / each[0] - 1) <= slack]
    if not near:
        return None
    fewest = [each for each in near if len(each[1]) == len(near[0][1])]
    reasons = "; or ".join(" and ".join(texts) for _, texts in fewest)
    sign = "the sign is wrong, and " if factor < 0 else ""
    return "factor", f"a constant factor of {np.copysign(near[0][0], factor):.6g}: {sign}{reasons}"
