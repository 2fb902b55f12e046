"""Named arrays in .npz and .mat files."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sparse

from ..memory import require_memory
from ..storage import PathLike, atomic_write, read_npz

_HDF5_VERSION = 2  # how SciPy numbers MATLAB's -v7.3


def is_mat(path: PathLike) -> bool:
    suffix = Path(path).suffix.lower()
    if suffix not in (".npz", ".mat"):
        raise ValueError(f"{path} must end in .npz or .mat")
    return suffix == ".mat"


def write_entries(path: PathLike, entries: Mapping[str, Any]) -> None:
    """An .npz has no sparse type, so there a matrix K becomes K_row, K_column, K_value, K_shape."""
    as_mat = is_mat(path)
    with atomic_write(path) as file:
        if as_mat:
            scipy.io.savemat(file, entries, do_compression=True, oned_as="column")
            return
        arrays = {name: value for name, value in entries.items() if not sparse.issparse(value)}
        for name in entries.keys() - arrays.keys():
            matrix = entries[name].tocoo()
            parts = {"row": matrix.row, "column": matrix.col, "value": matrix.data}
            arrays |= {f"{name}_{key}": v for key, v in (parts | {"shape": matrix.shape}).items()}
        np.savez_compressed(file, allow_pickle=False, **arrays)


def sparse_entry(entries: Mapping[str, Any], name: str) -> sparse.csr_array:
    """A matrix that `write_entries` stored."""
    if name in entries:
        return sparse.csr_array(entries[name])
    value, row, column, shape = (
        entries[f"{name}_{k}"] for k in ("value", "row", "column", "shape")
    )
    return sparse.csr_array((value, (row, column)), shape=tuple(shape))


def read_entries(path: PathLike) -> dict[str, Any]:
    """Every variable, indexed as its writer indexed it. A struct stands for its fields."""
    if not is_mat(path):
        return read_npz(path)
    with open(path, "rb") as file:
        try:
            is_hdf5 = scipy.io.matlab.matfile_version(file)[0] == _HDF5_VERSION
            pairs = _read_hdf5(path) if is_hdf5 else _read_classic(file)
        except MemoryError:
            raise
        # Damage surfaces in SciPy's reader as any of these.
        except (
            scipy.io.matlab.MatReadError,
            zlib.error,
            ArithmeticError,
            LookupError,
            OSError,
            RuntimeError,
            TypeError,
            UnboundLocalError,
            ValueError,
        ) as error:
            raise ValueError(
                f"{path} is not a readable .mat file ({error}). Octave needs save -v7."
            ) from None
    entries: dict[str, Any] = {}
    for name, value in pairs:
        if name in entries and name.startswith(("grad_", "trace_")):
            raise ValueError(f"{path} holds {name} more than once, in structs; save only one")
        entries[name] = value
    return entries


def _read_classic(file: Any) -> list[tuple[str, Any]]:
    pairs = []
    for name, value in scipy.io.loadmat(file).items():
        if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
            pairs += [(field, value[field].item()) for field in value.dtype.names]
        elif not name.startswith("__"):
            pairs.append((name, value))
    return [(name, value.item() if _is_text(value) else value) for name, value in pairs]


def _is_text(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "U" and value.size == 1


def _read_hdf5(path: PathLike) -> list[tuple[str, Any]]:
    import h5py  # slow to import

    with h5py.File(path, "r") as file:
        items = [(name, item) for name, item in file.items() if not name.startswith("#")]
        for _, item in list(items):
            if isinstance(item, h5py.Group) and "MATLAB_sparse" not in item.attrs:
                items += item.items()
        datasets = [(name, item) for name, item in items if isinstance(item, h5py.Dataset)]
        require_memory(sum(item.nbytes for _, item in datasets), f"{path}")
        groups = [(name, None) for name, item in items if not isinstance(item, h5py.Dataset)]
        return [*groups, *((name, _hdf5_value(item)) for name, item in datasets)]


def _hdf5_value(dataset: Any) -> Any:
    if dataset.attrs.get("MATLAB_empty"):  # then the data are its dimensions
        return np.zeros(0)
    array = np.asarray(dataset[()]).T  # HDF5 lists the axes in reverse
    if dataset.attrs.get("MATLAB_class") in (b"char", "char"):
        return array.astype("<u2").tobytes().decode("utf-16-le")
    return array
