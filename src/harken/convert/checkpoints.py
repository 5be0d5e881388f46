"""Reading what `torch.save` wrote, without torch and without running any code that it holds."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from harken.errors import ModelError
from harken.model.weights import Weights

_DTYPES = {
    "DoubleStorage": np.float64,
    "FloatStorage": np.float32,
    "HalfStorage": np.float16,
    "BFloat16Storage": ml_dtypes.bfloat16,
    "LongStorage": np.int64,
    "IntStorage": np.int32,
    "ShortStorage": np.int16,
    "CharStorage": np.int8,
    "ByteStorage": np.uint8,
    "BoolStorage": np.bool_,
}


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The dictionary in a file, with a NumPy array for each tensor."""
    if not path.is_file():
        raise ModelError(f"{path}: no such file")
    with path.open("rb") as file:
        try:
            contents = _read_zip(file) if zipfile.is_zipfile(file) else _read_legacy(file)
        except Exception as cause:  # A damaged file can fail anywhere in the unpickler.
            raise ModelError(
                f"{path}: is damaged, or is not a PyTorch checkpoint that holds only tensors"
            ) from cause
    if not isinstance(contents, dict):
        raise ModelError(f"{path}: expected a mapping from names to tensors")
    return contents


def weights_of(contents: Mapping[Any, Any]) -> Weights:
    """A state dict in float32, without the prefix that training on several GPUs adds."""
    weights = {}
    for name, array in contents.items():
        if not (isinstance(name, str) and isinstance(array, np.ndarray)):
            raise TypeError(f"{name!r} is no tensor")
        is_whole = array.dtype.kind in "iub"
        weights[name.removeprefix("module.")] = np.asarray(array, None if is_whole else np.float32)
    return weights


def _read_zip(file: IO[bytes]) -> Any:
    """An archive of one folder, which holds the pickle and a file for each storage."""
    with zipfile.ZipFile(file) as archive:
        folder = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{folder}/data.pkl") as pickled:
            unpickler = _Unpickler(pickled)
            contents = unpickler.load()
        for key, storage in unpickler.storages.items():
            with archive.open(f"{folder}/data/{key}") as stored:
                _fill(storage, stored)
    return contents


def _read_legacy(file: IO[bytes]) -> Any:
    """The format of torch before 1.6: five pickles, and then the storages."""
    file.seek(0)
    for _ in ("magic number", "protocol", "system"):
        _Unpickler(file).load()
    unpickler = _Unpickler(file)
    contents = unpickler.load()
    keys = _Unpickler(file).load()
    if set(keys) != set(unpickler.storages):
        raise ValueError("a storage is missing")
    for key in keys:
        file.read(8)  # Its length, which the pickle gave too.
        _fill(unpickler.storages[key], file)
    return contents


def _fill(storage: NDArray[Any], file: IO[bytes]) -> None:
    storage[:] = np.frombuffer(file.read(storage.nbytes), storage.dtype, count=len(storage))


def _tensor(
    storage: NDArray[Any], offset: int, shape: Sequence[int], strides: Sequence[int], *_: object
) -> NDArray[Any]:
    """A view of a storage. NumPy refuses one that reaches outside it."""
    size = storage.itemsize
    byte_strides = [size * stride for stride in strides]
    return np.ndarray(shape, storage.dtype, storage.view(np.uint8), size * offset, byte_strides)


def _parameter(tensor: NDArray[Any], *_: object) -> NDArray[Any]:
    return tensor


class _Unused:
    """Takes the place of a value that no network needs, such as a NumPy number of an optimiser."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


# All that a pickle may call.
_CALLABLES = {
    "collections.OrderedDict": OrderedDict,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": _parameter,
    "torch.device": _Unused,
    "torch.Size": _Unused,
    "collections.Counter": _Unused,
    "__builtin__.set": _Unused,
    "_codecs.encode": _Unused,
    "numpy.dtype": _Unused,
    "numpy.core.multiarray.scalar": _Unused,
    "numpy._core.multiarray.scalar": _Unused,
}


class _Unpickler(pickle.Unpickler):
    """Gives tensors as views of `storages`, which the caller then fills."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.storages: dict[str, NDArray[Any]] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _DTYPES:
            return name
        return _CALLABLES[f"{module}.{name}"]

    def persistent_load(self, reference: Any) -> NDArray[Any]:
        _, kind, key, _device, length, *_ = reference
        if key not in self.storages:
            self.storages[key] = np.zeros(length, _DTYPES[kind])
        return self.storages[key]
