"""Which inputs there are, and where the result of each goes."""

import collections
import itertools
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..imagefiles.finding import files_under, has_image_suffix
from .ledger import Ledger


class Source(NamedTuple):
    """`path` is as the user gave it, and is `relative` below the resolved folder `base`."""

    path: Path
    base: Path
    relative: Path

    @property
    def absolute(self) -> Path:
        return self.base / self.relative

    def name(self, depth: int) -> Path:
        """The relative path, below the last `depth` folders of the base."""
        return Path(*(self.base.parts[1:][-depth:] if depth else ()), self.relative)


def identity(path: Path) -> tuple[int, int] | None:
    """The same for all names and links of one file."""
    return ((status := path.stat()).st_dev, status.st_ino) if path.exists() else None


def find_sources(inputs: Iterable[Path], output: Path, aids: Iterable[Path]) -> list[Source]:
    """Each input once. Results, masks and kernels inside an input folder are no inputs."""
    found: dict[Path, Source] = {}
    results, ignored = output.resolve(), []
    left_out = {path.parent.resolve() / path.name for path in aids}
    for path in inputs:
        if path.is_dir():
            base, files = path.resolve(), files_under(path)
            sources = [Source(file, base, file.relative_to(path)) for file in files]
            sources = [each for each in sources if each.absolute not in left_out]
            if base in results.parents:
                sources = [each for each in sources if results not in each.absolute.parents]
            ignored += [each.path for each in sources if not has_image_suffix(each.path)]
            sources = [each for each in sources if has_image_suffix(each.path)]
        else:
            sources = [Source(path, path.parent.resolve(), Path(path.name))]
        for source in sources:
            if results.exists() and identity(source.base) == identity(results):
                raise ValueError(
                    f"{output} holds the input {source.path}, and inputs are never overwritten; "
                    "choose another output folder"
                )
            found.setdefault(source.absolute, source)
    if ignored:
        logging.getLogger("refpiggy").warning(
            "Ignoring what is not PNG, JPEG, TIFF or .npy: %s%s",
            ", ".join(map(str, ignored[:3])),
            f" and {len(ignored) - 3} more" if len(ignored) > 3 else "",
        )
    if not found:
        raise ValueError("the inputs hold no PNG, JPEG, TIFF or .npy images")
    return list(found.values())


def _folded(name: Path) -> str:
    """Some drives do not tell upper from lower case."""
    return name.as_posix().casefold()


def output_names(sources: list[Source], ledger: Ledger) -> list[Path]:
    """Each source's relative path. Where equal names would meet, in this run or with an earlier
    one, their folders go in front, as many as it takes to tell them apart."""
    rivals: dict[str, dict[Path, Source]] = collections.defaultdict(dict)
    for source in sources:
        rivals[_folded(source.relative)][source.base] = source
    depths: dict[Path, int] = collections.defaultdict(int)
    for group in rivals.values():
        deepest = max(len(base.parts) for base in group)
        apart = (
            d for d in range(deepest) if len({s.name(d) for s in group.values()}) == len(group)
        )
        depth = next(apart, deepest)
        depths.update({base: max(depths[base], depth) for base in group})

    names: dict[Path, None] = {}
    for source in sources:
        candidates = itertools.chain(
            map(source.name, range(depths[source.base], len(source.base.parts))),
            (str(number) / source.relative for number in itertools.count(2)),
        )
        for name in candidates:
            if name not in names and not ledger.holds_another(name, source.absolute):
                names[name] = None
                break
    return list(names)
