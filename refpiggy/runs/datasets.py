"""Data sets from a description: generated, bundled, a folder of clean images, or pairs."""

import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from .. import data
from .._arguments import Array, non_negative, whole_number
from ..imagefiles import find_images, read_image, read_size
from ..images import as_image
from ..memory import require_memory
from ..tasks import Task
from . import pairs
from .tables import inside, located, require_keys, require_known

Sample = tuple[Task, Array]
Options = Mapping[str, Any]

# Sources that bring their own tasks, sources of clean images, and what can corrupt those.
BENCHMARKS: dict[str, Callable[..., data.Dataset]] = {"edges": data.edges, "disks": data.disks}
PAINTINGS = {"piecewise-affine": data.piecewise_affine, "cartoons": data.cartoons}
SOURCES = (*BENCHMARKS, *PAINTINGS, "photographs")
CORRUPTIONS: dict[str, Callable[..., data.Dataset]] = {
    "noise": data.noisy,
    "blur": data.blurred,
    "mask": data.masked,
    "impulse": data.impulse,
    "poisson": data.poisson,
}
SPLITS = ("train", "validation", "test")
_PATHS = ("folder", "corrupted", "masks")
_NOT_KEYS = ("options", "held_out", "without")
_SEEDS_APART = 1000
_DEFAULT_COUNT, _DEFAULT_SIZE = 16, 64
_BYTES_PER_PIXEL = 24
_HOLD_OUT_EVERY = 5


def _options_of(function: Callable[..., Any]) -> dict[str, Any]:
    others = ("images", "count", "size", "seed", "channel_axis")
    parameters = inspect.signature(function).parameters
    return {name: each.default for name, each in parameters.items() if name not in others}


OPTIONS = {name: _options_of(each) for name, each in {**BENCHMARKS, **CORRUPTIONS}.items()}


@dataclass(frozen=True, kw_only=True)
class DataSpec:
    """One data table of a config; docs/runs.md describes the keys. Images are read as grey.

    `options` are those of the benchmark or corruption, such as `noise`. `held_out` names the
    splits, of "validation" and "test", that take their share of the folder's pictures, and
    `without` the subfolders that other tables use.
    """

    source: str | None = None
    folder: Path | None = None
    corrupted: Path | None = None
    masks: Path | None = None
    split: str = "train"
    count: int | None = None
    size: Any = None
    seed: int = 0
    corruption: str | None = None
    options: Options = field(default_factory=dict)
    held_out: tuple[str, ...] = ()
    without: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if (self.source is None) == (self.folder is None):
            raise ValueError(f"give either a folder or a source: {', '.join(SOURCES)}")
        if self.source is not None:
            require_known("source", self.source, SOURCES)
        if self.corruption is not None:
            require_known("corruption", self.corruption, CORRUPTIONS)
            if self.source in BENCHMARKS:
                raise ValueError(f"the source {self.source!r} takes no corruption")
        if self.corrupted and not self.folder:
            raise ValueError("corrupted needs a folder that holds the clean images")
        if self.corrupted and self.folder and self.corrupted.resolve() == self.folder.resolve():
            raise ValueError("corrupted and folder are the same")
        if "noise" in self.options:
            non_negative("noise", self.options["noise"])
        if (self.masks is not None) != (self.corrupted is not None and self.kind == "mask"):
            raise ValueError('masks goes with corrupted and corruption = "mask", and only so')
        require_known("split", self.split, SPLITS)
        whole_number("seed", self.seed, minimum=0)
        if self.count is not None:
            whole_number("count", self.count)
        if self.size == []:
            raise ValueError("size is an empty list")
        for key in self.options.keys() - OPTIONS[self.kind].keys():
            owners = " or ".join(repr(name) for name in OPTIONS if key in OPTIONS[name])
            raise ValueError(
                f"{key} goes with the source or corruption {owners}, not {self.kind!r}"
            )

    @classmethod
    def from_table(cls, table: Mapping[str, Any], folder: Path = Path()) -> Self:
        """`folder` is where relative paths start."""
        own = [f.name for f in dataclasses.fields(cls) if f.name not in _NOT_KEYS]
        require_keys(table, dict.fromkeys([*own, *(k for each in OPTIONS.values() for k in each)]))
        values = {**table, "count": None} if table.get("count") == "all" else dict(table)
        for key in values:
            if key in _PATHS or (key == "kernel" and isinstance(values[key], str)):
                values[key] = located(key, values[key], folder)
        options = {key: values.pop(key) for key in table if key not in own}
        return cls(**values, options=options)

    @property
    def kind(self) -> str:
        """The benchmark or the corruption."""
        return self.source if self.source in BENCHMARKS else self.corruption or "noise"

    @property
    def noise(self) -> float | None:
        """The standard deviation of the noise, for Gaussian denoising where it is known."""
        if self.kind != "noise":
            return None
        return self.options.get("noise", None if self.corrupted else OPTIONS["noise"]["noise"])

    def samples(self) -> Iterator[Sample]:
        """Each task and its target. Whole pictures of a folder are read one at a time."""
        options = dict(self.options)
        if isinstance(options.get("kernel"), Path):
            kernel = read_image(options["kernel"]).grey()
            is_array = options["kernel"].suffix.lower() == ".npy"
            options["kernel"] = kernel if is_array else kernel / (kernel.sum() or 1.0)
        for number, size in enumerate(self.size if isinstance(self.size, list) else [self.size]):
            seed = self.seed + _SEEDS_APART * number
            if self.corrupted:
                yield from self._from_pairs(size, seed, options)
            elif self._is_whole(size):
                yield from self._from_whole_pictures(seed, options)
            else:
                yield from zip(*self._of_one_size(size, seed, options), strict=True)

    def build(self) -> data.Dataset:
        if self.folder and self._is_whole(self.size):
            sizes = map(read_size, self._files()[: self.count])
            needed = _BYTES_PER_PIXEL * sum(each.rows * each.columns for each in sizes)
            require_memory(needed, f"Holding all of {self.folder}", "Set size to use patches.")
        tasks, targets = zip(*self.samples(), strict=True)
        return data.Dataset(list(tasks), list(targets))

    def _is_whole(self, size: Any) -> bool:
        return size == "whole" or (size is None and self.folder is not None)

    def _from_pairs(self, size: Any, seed: int, options: Options) -> Iterator[Sample]:
        assert self.folder is not None
        others = [path for path in (self.corrupted, self.masks) if path]
        groups = pairs.matched(self._files(), self.folder, others)
        cuts: Iterable[tuple[Sequence[Path], list[Array]]]
        if self._is_whole(size):
            cuts = ((group, pairs.read_alike(group)) for group in groups[: self.count])
        else:
            cuts = pairs.patches_alike(groups, self.count or _DEFAULT_COUNT, size, seed)
        for group, (clean, *observed) in cuts:
            with inside(str(group[0])):
                target = as_image("the image", clean)
            with inside(str(group[1])):
                task = pairs.task_of(self.kind, options, *observed)
            yield task, target

    def _from_whole_pictures(self, seed: int, options: Options) -> Iterator[Sample]:
        pictures: Iterable[Array]
        if self.folder:
            pictures = (as_image(str(path), read_image(path).grey()) for path in self._files())
        elif self.source == "photographs":
            pictures = data.photographs(self.split)
        else:
            raise ValueError(f"the source {self.source!r} needs a size in pixels")
        for number, picture in enumerate(itertools.islice(pictures, self.count)):
            made = CORRUPTIONS[self.kind]([picture], **options, seed=(seed << 32) + number)
            yield from zip(*made, strict=True)

    def _of_one_size(self, size: Any, seed: int, options: Options) -> data.Dataset:
        count, size = self.count or _DEFAULT_COUNT, _DEFAULT_SIZE if size is None else size
        if self.source in BENCHMARKS:
            return BENCHMARKS[self.source](count, size, **options, seed=seed)
        if self.source in PAINTINGS:
            clean = PAINTINGS[self.source](count, size, seed=seed)
        else:
            source = self._files() if self.folder else self.split
            clean = data.patches(count, size, source=source, seed=seed)
        return CORRUPTIONS[self.kind](clean, **options, seed=seed)

    def _files(self) -> list[Path]:
        assert self.folder is not None
        root, files = self.folder.resolve(), find_images(self.folder)
        for other in filter(None, (self.corrupted, self.masks, *self.without)):
            if root in other.resolve().parents:
                inner = self.folder / other.resolve().relative_to(root)
                files = [file for file in files if not file.is_relative_to(inner)]
        if not files:
            raise ValueError(f"{self.folder} holds no PNG, JPEG, TIFF or .npy images")
        if len(files) <= len(self.held_out):
            raise ValueError(
                f"{self.folder} has too few pictures ({len(files)}) to keep some for "
                f"{' and '.join(self.held_out)} alone"
            )
        splits = dict(enumerate(self.held_out, 1))
        own = self.split if self.split in self.held_out else None
        return [file for k, file in enumerate(files) if splits.get(k % _HOLD_OUT_EVERY) == own]
