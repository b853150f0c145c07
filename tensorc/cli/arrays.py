"""Arrays in .npy and .npz files, and made-up ones to time a kernel on."""

import os
import shlex
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from click import ClickException

from te import dtypes
from te.dtypes import Array
from te.index import Var
from te.signature import shape_of
from te.tensor import Tensor
from te.text import show_shape
from tensorc.cli.sources import Shape, by_name, parse_value


def unique_names(tensors: Sequence[Tensor]) -> list[str]:
    names: list[str] = []
    for tensor in tensors:
        name, count = tensor.name, 0
        while name in names:
            count += 1
            name = f"{tensor.name}_{count}"
        names.append(name)
    return names


def read_inputs(
    words: Sequence[str], inputs: Sequence[Tensor], *, casts: bool, output: Path | None = None
) -> list[Array]:
    """Each word is `name=file.npy`, a .npy for the next input that is not named, or a .npz.

    None may be the file `output`, which is going to be replaced.
    """
    names = unique_names(inputs)
    tensors = dict(zip(names, inputs, strict=True))
    pairs: list[tuple[str, Array]] = []
    unnamed: list[Array] = []
    for word in words:
        name, file = _name_and_file(word, names)
        arrays = {"": _read_one(file)} if name else _read(file)
        if output and output.exists() and output.samefile(file):
            raise ClickException(f"the output {output} would replace an input; name another file")
        for key, array in arrays.items():
            if name or key in names or not _is_positional(key):
                pairs.append((name or key, array))
            else:
                unnamed.append(array)
    given = by_name(pairs, "the input")
    wanted = ", ".join(f"{name} {x.dtype}{show_shape(x.dims)}" for name, x in tensors.items())
    if unknown := [name for name in given if name not in names]:
        raise ClickException(f"there is no input {unknown[0]!r}; the inputs are: {wanted}")
    if len(given) + len(unnamed) != len(names):
        count = len(given) + len(unnamed)
        raise ClickException(f"{count} arrays were given, but the inputs are: {wanted or 'none'}")
    given.update(zip([name for name in names if name not in given], unnamed, strict=True))
    return [_as_input(given[name], x, casts) for name, x in tensors.items()]


def parse_array(text: str) -> Any:
    """The array in a .npy file, or a literal as Python's numbers and lists."""
    if text.lower().endswith(".npy"):
        return _read_one(Path(text).expanduser())
    array = np.asarray(parse_value(text))
    if array.dtype.kind not in "bif":
        raise ValueError(f"{text!r} is not a .npy file, or numbers such as [3,2]")
    return array.tolist()


def _read_one(path: Path) -> Array:
    arrays = _read(path)
    if len(arrays) != 1:
        raise ClickException(f"{path} holds {len(arrays)} arrays, but one is needed")
    return next(iter(arrays.values()))


def _name_and_file(word: str, names: Sequence[str]) -> tuple[str, Path]:
    """Both a name and a path may have `=` in them, as `x=runs/rate=2/x.npy` has."""
    splits = [("", word), *((word[:n], word[n + 1 :]) for n, x in enumerate(word) if x == "=")]
    choices = [(name, os.path.expanduser(file)) for name, file in splits if file]
    name, file = max(
        choices, key=lambda x: (os.path.exists(x[1]), x[0] in names), default=("", word)
    )
    return name, Path(file)


def _is_positional(key: str) -> bool:
    """Whether it is from a .npy file, or is what `np.savez` calls an array with no name."""
    return not key or (key.startswith("arr_") and key[4:].isdecimal())


def _read(path: Path) -> dict[str, Array]:
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"": loaded}
        with loaded:
            arrays = dict(loaded)
    except OSError as error:
        raise ClickException(f"{path} cannot be read: {error.strerror or error}") from None
    except MemoryError:
        raise
    except Exception:  # a damaged file can fail in NumPy, zipfile, zlib or Python's tokenizer
        arrays = {"": None}
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise ClickException(f"{path} is not a whole .npy or .npz file of numbers; use np.save")
    return arrays


def _as_input(array: Array, tensor: Tensor, casts: bool) -> Array:
    if array.dtype == np.dtype("V2"):
        array = array.view(dtypes.as_dtype("bfloat16"))  # as np.save writes it
    if array.dtype.name == tensor.dtype.name:
        return array
    is_numeric = array.dtype.kind in "biuf" or dtypes.is_bfloat16(array.dtype)
    if not casts or not is_numeric:
        hint = "; pass --cast to convert it" * is_numeric
        raise ClickException(f"{tensor.name!r} must be {tensor.dtype}, but is {array.dtype}{hint}")
    return dtypes.convert_safely(array, tensor.dtype, tensor.name)


def check_output(path: Path, count: int) -> None:
    if path.suffix.lower() not in (".npy", ".npz"):
        raise ClickException(f"the output must be a .npy or .npz file, but is {path}")
    if path.suffix.lower() == ".npy" and count > 1:
        raise ClickException(f"{path} can hold only one of the {count} outputs; name a .npz file")
    if not path.parent.is_dir():
        raise ClickException(f"{path} cannot be written, since there is no folder {path.parent}")
    if path.is_dir():
        raise ClickException(f"{path} cannot be written, since it is a folder")


def write_outputs(path: Path, arrays: Mapping[str, Array]) -> None:
    """The file appears whole. `np.savez` would take some names for its own options."""
    target = Path(os.path.realpath(path))  # so that a link stays one
    partial = target.with_name(f".tensorc-{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            if path.suffix.lower() == ".npy":
                np.save(file, next(iter(arrays.values())))
            else:
                with zipfile.ZipFile(file, "w") as archive:
                    for name, array in arrays.items():
                        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                            np.save(member, array)
        partial.replace(target)
    except OSError as error:
        raise ClickException(f"{path} cannot be written: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)


def made_up(inputs: Sequence[Tensor], shapes: Mapping[str, Shape]) -> list[Array]:
    """Standard normal floats, and otherwise zeros, which are valid as indices."""
    values = _sizes_from(shapes, inputs)
    random, arrays = np.random.default_rng(0), []
    for tensor in inputs:
        missing = sorted(x.name for n in tensor.dims for x in n.vars if x not in values)
        if missing and tensor.name not in shapes:
            raise ClickException(
                f"{tensor.name!r} has the shape {show_shape(tensor.dims)}; pass input files, or "
                f"give its sizes, as in --shape {shlex.quote(missing[0])}=1"
            )
        shape = shapes[tensor.name] if tensor.name in shapes else shape_of(tensor, values)
        try:
            data = (
                random.standard_normal(shape) if dtypes.is_float(tensor.dtype) else np.zeros(shape)
            )
        except ValueError as error:
            raise ClickException(
                f"{tensor.name!r} cannot have the shape {shape}: {error}"
            ) from None
        arrays.append(np.asarray(data).astype(tensor.dtype))
    return arrays


def _sizes_from(shapes: Mapping[str, Shape], inputs: Sequence[Tensor]) -> dict[Var, int]:
    """Those that are named, and those that are an extent of an input whose shape is given."""
    sizes = {size for tensor in inputs for extent in tensor.dims for size in extent.vars}
    tensors = [x.name for x in inputs]
    known = dict.fromkeys([*tensors, *sorted(size.name for size in sizes)])
    for name, shape in shapes.items():
        if name not in known:
            raise ClickException(f"--shape names {name!r}, but there are only {', '.join(known)}")
        if name not in tensors and not isinstance(shape, int):
            raise ClickException(f"--shape gives {shape} for {name!r}, which is one size")
    values = {size: n for size in sizes if isinstance(n := shapes.get(size.name), int)}
    lone = {size.index: size for size in sizes}
    for tensor in inputs:
        shape = shapes.get(tensor.name, ())
        extents = (shape,) if isinstance(shape, int) else shape
        for extent, value in zip(tensor.dims, extents, strict=False):  # the call checks the rank
            if extent in lone and (first := values.setdefault(lone[extent], value)) != value:
                raise ClickException(f"--shape gives both {first} and {value} for {extent}")
    return values


def summary(name: str, array: Array) -> dict[str, Any]:
    """For JSON, which has no NaN: the extremes and the mean are of the finite values."""
    finite = array[np.isfinite(array)]
    values = finite.astype(np.float64) if dtypes.is_float(array.dtype) else finite
    return {
        "name": name,
        "dtype": array.dtype.name,
        "shape": list(array.shape),
        "min": values.min().item() if values.size else None,
        "max": values.max().item() if values.size else None,
        "mean": (values / values.size).sum().item() if values.size else None,
        "not_finite": array.size - finite.size,
    }
