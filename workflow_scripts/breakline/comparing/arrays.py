"""Reads the fields of HDF5, netCDF and NumPy files, and of files that hold nothing but floats."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from unittest import mock

import numpy as np

from breakline.comparing.fields import COUNTS_STEPS, NAMES_A_STEP, NAMES_AN_ID, Field, as_steps

_MOST_STEPS = 2**20
_A_MONTH = 30 * 86400  # An attribute so close to its file's own time is a time stamp.


class _Mapped:
    """It maps its file anew for each piece, so that what was read does not stay in memory."""

    def __init__(self, open_array: Callable[[], np.ndarray]) -> None:
        self._open = open_array
        self.shape, self.dtype = open_array().shape, open_array().dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.array(self._open()[index])


def _labels(arrays: Mapping[str, Any], name: str, others: list[str]) -> Iterator[str]:
    """Yield those of the others that lie beside or above an array, and fit its leading axes."""
    for other in others:
        shape, parent = arrays[other].shape, PurePosixPath(other).parent
        if shape and arrays[name].shape[: len(shape)] == shape and parent in PurePosixPath(name).parents:
            yield other


def _fields(arrays: Mapping[str, Any], steps: Mapping[str, int], growing: set[str]) -> Iterator[Field]:
    """Yield the arrays as fields. Groups have `steps`, and a `growing` array has them on its first axis."""
    ids, clocks = [name for name in arrays if NAMES_AN_ID.fullmatch(Path(name).name)], {}
    for name, data in sorted(arrays.items(), key=lambda each: not COUNTS_STEPS.search(Path(each[0]).name)):
        is_named = NAMES_A_STEP.fullmatch(Path(name).name) and data.dtype.kind in "iuf"
        if is_named and len(data.shape) == 1 and len(data[:_MOST_STEPS]) == data.shape[0]:
            clocks[name] = as_steps(Path(name).name, data[...])
    rising = [name for name, labels in clocks.items() if np.all(np.diff(labels) > 0)]
    for name, data in arrays.items():
        if data.dtype.names:
            whole = data[...]
            yield from _fields({f"{name}/{part}": whole[part] for part in data.dtype.names}, steps, set())
        elif data.dtype.kind in "biufc":
            field = Field(name, data, next(map(clocks.get, _labels(arrays, name, rising)), None))
            field.ids = next(map(arrays.get, _labels(arrays, name, ids)), None)
            if field.steps is None and field.ids is None and name in growing and data.shape[0] <= _MOST_STEPS:
                field.steps = np.arange(float(data.shape[0]))
            places = map(str, (name, *PurePosixPath(name).parents))
            field.step = next((steps[each] for each in places if each in steps), None)
            yield field


def _of_hdf5(path: Path, stack: ExitStack) -> Iterator[Field]:
    with mock.patch.dict(os.environ, MPI4PY_RC_INITIALIZE="0"):  # A parallel h5py would start MPI.
        import h5py
    file = stack.enter_context(h5py.File(path, locking=False))
    every = {".": file}
    file.visititems(every.__setitem__)
    arrays = {name: each for name, each in every.items() if getattr(each, "shape", None) is not None}
    steps = {
        name: int(np.ravel(each.attrs[key])[0])
        for name, each in every.items()
        for key in filter(COUNTS_STEPS.fullmatch, each.attrs)
    }
    growing = {name for name, each in arrays.items() if each.maxshape[:1] == (None,)}
    # An attribute with a whole number mostly describes the file or the run.
    attributes = {
        str(PurePosixPath(name, key)): np.asarray(each.attrs[key])
        for name, each in every.items()
        for key in each.attrs
        if each.attrs.get_id(key).dtype.kind == "f" and each.attrs.get_id(key).shape is not None
    }
    written = path.stat().st_mtime
    attributes = {
        name: each for name, each in attributes.items() if not np.all(abs(each - written) < _A_MONTH)
    }
    return _fields(attributes | arrays, steps, growing)


def _of_classic_netcdf(path: Path) -> Iterator[Field]:
    from scipy.io import netcdf_file

    def data_of(name: str) -> np.ndarray:
        return netcdf_file(path, mmap=True).variables[name].data

    variables = netcdf_file(path, mmap=True).variables
    growing = {name for name, each in variables.items() if each.isrec}
    return _fields({name: _Mapped(partial(data_of, name)) for name in variables}, {}, growing)


def _of_bare_floats(path: Path) -> Iterator[Field]:
    """Read the file as bare floats, unless that gives absurd numbers, as any other content would."""
    for dtype, most_decades in (("f8", 100), ("f4", 20)):
        sample = np.abs(np.fromfile(path, dtype, 2**16))
        decades = np.log10(sample[np.isfinite(sample) & (sample > 0)])
        fits = decades.size > 8 and path.stat().st_size % sample.itemsize == 0
        if fits and decades.max() < most_decades and np.median(decades) > -most_decades:
            return iter([Field("", _Mapped(partial(np.memmap, path, dtype, "r")))])  # type: ignore[arg-type]
    return iter([])


def fields_of_binary(path: Path, start: bytes, stack: ExitStack) -> Iterator[Field]:
    """Yield the fields of a binary file of a known format. It stays open as long as the stack."""
    if start.startswith(b"\x89HDF"):
        return _of_hdf5(path, stack)
    if start.startswith((b"CDF\x01", b"CDF\x02")):
        return _of_classic_netcdf(path)
    if start.startswith(b"\x93NUMPY"):
        return _fields({"": _Mapped(partial(np.load, path, mmap_mode="r"))}, {}, set())
    if path.suffix == ".npz":
        return _fields(dict(stack.enter_context(np.load(path))), {}, set())
    return _of_bare_floats(path)
