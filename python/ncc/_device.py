"""Arrays in a GPU's memory, which come and go through DLPack."""

import ctypes
import weakref
from collections.abc import Callable
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._programs import Error

# The values of dlpack.h's enumerators.
CUDA = 2
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_READ_ONLY_OR_COPIED = 3


class _Tensor(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    ]


class _Versioned(ctypes.Structure):
    _fields_ = [
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    ]


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _open(capsule: Any) -> tuple[_Tensor, bool]:
    """Gives the tensor, and whether a write would reach its owner, which only DLPack 1 tells."""
    name = _name_of(capsule)
    address = _pointer_of(capsule, name)
    if name == b"dltensor":
        return _Tensor.from_address(address), False
    if name != b"dltensor_versioned" or _Versioned.from_address(address).major != 1:
        raise BufferError("its capsule is not of DLPack 0 or 1")
    managed = _Versioned.from_address(address)
    return managed.tensor, not managed.flags & _READ_ONLY_OR_COPIED


def is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == CUDA


@dataclass(frozen=True)
class Borrowed:
    """A caller's array. Its memory lasts as long as the capsule."""

    capsule: Any
    address: int
    shape: tuple[int, ...]
    dtype: str
    dense: bool
    writable: bool


def borrow(value: Any, name: str, device: int, stream: int) -> Borrowed:
    """The array's library makes `stream` wait for whatever it has queued."""
    if (own := value.__dlpack_device__()[1]) != device:
        raise Error(f"'{name}' is on GPU {own}, and the model on GPU {device}")
    try:
        try:
            capsule = value.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:
            capsule = value.__dlpack__(stream=stream)
        tensor, writable = _open(capsule)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"'{name}' cannot be read as an array on the GPU: {error}") from None
    shape = tuple(tensor.shape[axis] for axis in range(tensor.rank))
    dense, step = True, 1
    for axis in reversed(range(tensor.rank if tensor.strides else 0)):
        dense &= shape[axis] == 1 or tensor.strides[axis] == step
        step *= shape[axis]
    dtype = _KINDS.get(tensor.code, "another type of ") + str(tensor.bits)
    dtype = "bool" if dtype == "bool8" else dtype
    dtype += f"x{tensor.lanes}" if tensor.lanes != 1 else ""
    address = (tensor.data or 0) + tensor.byte_offset
    return Borrowed(capsule, address, shape, dtype, dense, writable)


class DeviceArray:
    """A result on the GPU. Take it with `torch.from_dlpack` or the like, which copies nothing."""

    def __init__(
        self,
        address: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        device: int,
        free: Callable[[int], None],
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self._address, self._device = address, device
        weakref.finalize(self, free, address).atexit = False

    def __repr__(self) -> str:
        return f"<ncc.DeviceArray of {self.dtype} and shape {self.shape} on GPU {self._device}>"

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("this array is on the GPU; take it with torch.from_dlpack or the like")

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA, self._device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The run has ended, so no stream needs to wait."""
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("ncc gives this array only as it is, on its GPU")
        # NumPy's capsule keeps `self` alive, and has a deleter that any thread may call at any time.
        # NumPy never reads the memory.
        size = self.dtype.itemsize * int(np.prod(self.shape))
        memory: Any = (ctypes.c_char * size).from_address(self._address)
        memory.owner = self
        view: Any = np.ndarray(self.shape, self.dtype, memory)
        capsule = view.__dlpack__(max_version=max_version) if max_version else view.__dlpack__()
        tensor, _ = _open(capsule)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        return capsule
