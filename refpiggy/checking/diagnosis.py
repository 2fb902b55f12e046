"""Naming the likely cause of a wrong gradient: the simplest mistake that reproduces it."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from .._arguments import Array, Parameters
from .candidate import named_matrix
from .early_stop import early_stop
from .factors import describe_factor
from .mistakes import Mistake, misreadings, slips
from .reference import Reference, norm
from .report import Cause, position

# A mistake explains a candidate if it leaves at most this share of the error, or the tolerance.
_UNEXPLAINED = 0.03
_FEWEST_TO_BE_EVIDENT = 4  # fewer entries are near or proportional by chance
_SLIGHT = 0.01
_WORST_SHOWN = 3

Explanation = tuple[str, str]  # a kind and a text


def diagnose(
    reference: Reference,
    arrays: Parameters,
    wrong: Mapping[str, float],
    excused: Collection[str],
    one_based: bool,
) -> list[Cause]:
    """Causes for the parameters in `wrong`, which maps them to their tolerances.

    Those that are `excused` may well be right, so only an evident slip is named for them.
    """
    reference = _with_siblings(reference, wrong)
    found: dict[str, Explanation] = {}

    def unexplained() -> list[str]:
        return [name for name in wrong if name not in found and name not in excused]

    def attempt(name: str, mistakes: Iterable[Mistake]) -> None:
        if explanation := _explain(reference, name, arrays[name], wrong[name], mistakes):
            found[name] = explanation

    for name in wrong:
        given, right = arrays[name], reference.grads[name]
        if not np.isfinite(given).all():
            found[name] = "not-finite", _not_finite(reference, name, given, one_based)
        elif not given.any():
            found[name] = "zero", f"all zero, but the gradient has norm {norm(right):.3g}."
        else:
            attempt(name, [Mistake("", "", right), *slips(reference, name, given)])
    _share_factors(reference, arrays, wrong, unexplained(), found)
    for mistakes in misreadings(reference, unexplained()) if unexplained() else ():
        for name in unexplained():
            attempt(name, [mistakes[name]])
        if not unexplained():
            break
    if unexplained() and (text := early_stop(reference, arrays, unexplained())):
        found |= dict.fromkeys(unexplained(), ("iterations", text))
    for name in unexplained():
        found[name] = "entries", _worst_entries(reference, name, arrays[name], one_based)
    return [
        Cause(kind, tuple(name for name in wrong if found.get(name) == (kind, text)), text)
        for kind, text in dict.fromkeys(found.values())
    ]


def _with_siblings(reference: Reference, wrong: Collection[str]) -> Reference:
    """The reference with the unchecked parameters that a wrong one could be mistaken for."""
    parameters = reference.subject.model.parameters
    sizes = {parameters[name].size for name in wrong}
    names = [n for n in parameters if parameters[n].size in sizes and n not in reference.grads]
    if not names:
        return reference
    more = reference.subject.best_gradient(names, start=reference.states).arrays
    return dataclasses.replace(reference, grads=reference.grads | more)


def _factor(given: Array, model: Array) -> float:
    size = norm(model)
    return float(np.vdot(given, model / size)) / size if size else 0.0


def _explain(
    reference: Reference,
    name: str,
    given: Array,
    tolerance: float,
    mistakes: Iterable[Mistake],
) -> Explanation | None:
    """The first mistake that matches as it is, or else the first that does up to a factor."""
    error = min(norm(given - reference.grads[name]) / norm(given), 1.0)
    is_evident, mistakes = np.count_nonzero(given) >= _FEWEST_TO_BE_EVIDENT, list(mistakes)
    slack = max(_UNEXPLAINED * error * (1 if is_evident else 0.1), min(tolerance, error / 2))
    for mistake in mistakes:
        if norm(given - mistake.gradient) <= slack * norm(given):
            return mistake.kind, f"{mistake.text}."
    for mistake in mistakes:
        factor = _factor(given, mistake.gradient)
        misfit = norm(given - factor * mistake.gradient) / norm(given)
        if misfit > slack or (mistake.kind and not is_evident):
            continue
        usual = describe_factor(reference.subject, factor, max(3 * misfit, tolerance))
        if usual or is_evident:
            kind, text = usual or _plain_factor(factor)
            return (
                mistake.kind or kind,
                f"{mistake.text}; also {text}." if mistake.kind else f"{text}.",
            )
    return None


def _plain_factor(factor: float) -> Explanation:
    return "factor", f"a constant factor of {factor:.5g}" + ", so also the sign" * (factor < 0)


def _share_factors(
    reference: Reference,
    arrays: Parameters,
    wrong: Mapping[str, float],
    names: Collection[str],
    found: dict[str, Explanation],
) -> None:
    """Any number is some multiple of another; that is a cause if a second parameter agrees."""
    for name, other in itertools.permutations(wrong, 2):
        if name not in names or found.get(other, ("factor",))[0] not in ("factor", "sign"):
            continue
        factor = _factor(arrays[other], reference.grads[other])
        misfit = max(
            norm(arrays[each] - factor * reference.grads[each]) / norm(arrays[each])
            for each in (name, other)
        )
        if misfit <= _UNEXPLAINED * min(abs(factor - 1), 1) and name not in found:
            kind, text = _plain_factor(factor)
            found[name] = found.setdefault(other, (kind, f"{text}."))


def _position(reference: Reference, name: str, entry: int, one_based: bool) -> str:
    K = named_matrix(reference.subject.model, name)
    if K is not None:
        return position(name, [index[entry] for index in K.tocoo().coords], one_based)
    index = np.unravel_index(entry, reference.grads[name].shape)
    return position(name, [int(each) for each in index], one_based)


def _not_finite(reference: Reference, name: str, given: Array, one_based: bool) -> str:
    bad = np.flatnonzero(~np.isfinite(given))
    return (
        f"NaN or infinite in {len(bad)} of {given.size} entries, first at "
        f"{_position(reference, name, bad[0], one_based)}. Look for a division by a zero norm."
    )


def _worst_entries(reference: Reference, name: str, given: Array, one_based: bool) -> str:
    mine, right = given.ravel(), reference.grads[name].ravel()
    distances = np.abs(mine - right)
    lines = [
        f"{_position(reference, name, entry, one_based)} is {mine[entry]:.6g}, "
        f"should be {right[entry]:.6g}"
        for entry in np.argsort(-distances, kind="stable")[:_WORST_SHOWN]
        if distances[entry] >= 0.01 * distances.max()
    ]
    is_slight = norm(distances) < _SLIGHT * norm(right)
    hint = "; so small an error may come from a loose stopping rule" if is_slight else ""
    return "\n".join([f"none of the usual mistakes fits{hint}. The worst entries:", *lines])
