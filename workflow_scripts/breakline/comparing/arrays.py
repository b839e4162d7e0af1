"""Reads the fields of HDF5, netCDF and NumPy files, and of files that hold nothing but floats."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Any
from unittest import mock

import numpy as np

from breakline.comparing.fields import NAMES_A_STEP, NAMES_AN_ID, Field

_SAMPLE = 2**16


class _Mapped:
    """It maps its file anew for each piece, so that what was read does not stay in memory."""

    def __init__(self, open_array: Callable[[], np.ndarray]) -> None:
        self._open = open_array
        self.shape, self.dtype = open_array().shape, open_array().dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.array(self._open()[index])


def _sibling(arrays: Mapping[str, Any], name: str, fits: Callable[[str], object]) -> Any:
    """Return the array beside or above this one that has an entry for each of its rows."""
    rows, parents = arrays[name].shape[:1], PurePosixPath(name).parents
    paths = (PurePosixPath(other) for other, data in arrays.items() if rows and data.shape == rows)
    found = [str(path) for path in paths if path.parent in parents and fits(path.name)]
    return arrays[min(found, key=lambda other: arrays[other].dtype.kind not in "iu")] if found else None


def _fields(arrays: Mapping[str, Any], steps: Mapping[str, float], growing: set[str]) -> Iterator[Field]:
    """`steps` has those that attributes give. The first axis of a `growing` array is that of its steps."""
    for name, data in arrays.items():
        labels = _sibling(arrays, name, NAMES_A_STEP.fullmatch)
        along = np.arange(data.shape[0]) if name in growing else None
        along = along if labels is None else np.asarray(labels[...])
        ids = None if along is not None else _sibling(arrays, name, NAMES_AN_ID.fullmatch)
        if data.dtype.names:
            whole = data[...]
            yield from _fields({f"{name}/{part}": whole[part] for part in data.dtype.names}, steps, set())
        elif data.dtype.kind in "biufc":
            own = (steps[str(at)] for at in (name, *PurePosixPath(name).parents) if str(at) in steps)
            yield Field(name, data, along, next(own, None) if along is None else None, ids=ids)


def _of_hdf5(path: Path, stack: ExitStack) -> Iterator[Field]:
    # A parallel h5py would start MPI.
    with mock.patch.dict(os.environ, MPI4PY_RC_INITIALIZE="0"):
        import h5py
    file = stack.enter_context(h5py.File(path, locking=False))
    every = {".": file}
    file.visititems(every.__setitem__)
    arrays = {
        name: each
        for name, each in every.items()
        if isinstance(each, h5py.Dataset) and each.shape is not None
    }
    steps = {
        name: float(np.ravel(each.attrs[key])[0])
        for name, each in every.items()
        for key in sorted(each.attrs, reverse=True)
        if NAMES_A_STEP.fullmatch(key)
        and np.ndim(each.attrs[key]) < 2
        and np.asarray(each.attrs[key]).dtype.kind in "iu"
        if not key.lower().endswith("s")
    }
    return _fields(arrays, steps, {name for name, each in arrays.items() if each.maxshape[:1] == (None,)})


def _of_classic_netcdf(path: Path) -> Iterator[Field]:
    from scipy.io import netcdf_file

    def variable(name: str) -> _Mapped:
        return _Mapped(lambda: netcdf_file(path, mmap=True).variables[name].data)

    variables = netcdf_file(path, mmap=True).variables
    return _fields(
        {name: variable(name) for name in variables},
        {},
        {name for name, each in variables.items() if each.isrec},
    )


def _of_bare_floats(path: Path) -> Iterator[Field] | None:
    """Any other content would hold absurd numbers, if it were read as floats."""
    for dtype, most_decades in ((np.float64, 100), (np.float32, 20)):
        if path.stat().st_size % np.dtype(dtype).itemsize == 0:
            sample = np.abs(np.fromfile(path, dtype, _SAMPLE))
            decades = np.log10(sample[np.isfinite(sample) & (sample > 0)])
            if decades.size > 8 and decades.max() < most_decades and np.median(decades) > -most_decades:
                return iter([Field("", _Mapped(lambda dtype=dtype: np.memmap(path, dtype, "r")))])  # type: ignore[misc]
    return None


def fields_of_binary(path: Path, stack: ExitStack) -> Iterator[Field] | None:
    """Return None for an unknown format. Files stay open as long as the stack."""
    with path.open("rb") as file:
        start = file.read(8)
    if start == b"\x89HDF\r\n\x1a\n":
        return _of_hdf5(path, stack)
    if start[:4] in (b"CDF\x01", b"CDF\x02"):
        return _of_classic_netcdf(path)
    if start.startswith(b"\x93NUMPY"):
        return _fields({"": _Mapped(lambda: np.load(path, mmap_mode="r"))}, {}, set())
    if path.suffix == ".npz":
        return _fields(dict(stack.enter_context(np.load(path))), {}, set())
    return _of_bare_floats(path)
