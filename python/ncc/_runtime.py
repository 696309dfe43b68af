"""The C API through ctypes, which releases the GIL during every call."""

import ctypes
import enum
import functools
import os
import threading
import weakref
from collections.abc import Container, Mapping
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._device import Borrowed, DeviceArray, borrow, is_on_gpu
from ._programs import Error, StrPath, find
from ._shared import SharedArrays

Array = NDArray[Any]
Role = Literal["input", "parameter", "state", "hyperparameter"]

_TYPES = (np.float32, np.int32, np.bool_)
_ROLES: tuple[Role, ...] = ("input", "parameter", "state", "hyperparameter")
# JAX takes an array without a copy only if it is aligned to this.
_ALIGNMENT = 64


class Match(enum.IntEnum):
    """How closely a model must match a checkpoint's; see ncc_match."""

    SHAPES = 0
    CONFIG = 1
    OPS = 2


@dataclass(frozen=True)
class TensorInfo:
    """An argument or a result. A result that sets a parameter or a state has that role."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    role: Role
    nbytes: int


class _Tensor(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("type", c_int),
        ("role", c_int),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("bytes", c_size_t),
    ]


class _Entry(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("argument_count", c_size_t),
        ("arguments", POINTER(_Tensor)),
        ("result_count", c_size_t),
        ("results", POINTER(_Tensor)),
    ]


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(find("lib*/libncc.so.1", "lib/*/libncc.so.1")))
    except OSError as error:
        raise Error(f"cannot load the runtime: {error}") from None
    port = (c_void_p, c_char_p, c_char_p)
    signatures: dict[str, tuple[Any, ...]] = {
        "version": (c_char_p,),
        "error_message": (c_char_p, c_void_p),
        "error_free": (None, c_void_p),
        "open": (c_void_p, c_char_p, c_int, POINTER(c_void_p)),
        "close": (None, c_void_p),
        "target": (c_char_p, c_void_p),
        "config": (c_char_p, c_void_p),
        "source": (c_char_p, c_void_p),
        "entry_count": (c_size_t, c_void_p),
        "entry_at": (POINTER(_Entry), c_void_p, c_size_t),
        "set": (c_void_p, *port, c_void_p, c_size_t),
        "bind_argument": (c_void_p, *port, c_void_p, c_size_t),
        "bind_result": (c_void_p, *port, c_void_p, c_size_t),
        "bind_device_argument": (c_void_p, *port, c_void_p, c_size_t),
        "bind_device_result": (c_void_p, *port, c_void_p, c_size_t),
        "device": (c_void_p, c_void_p, POINTER(c_int), POINTER(c_void_p)),
        "device_allocate": (c_void_p, c_void_p, c_size_t, POINTER(c_void_p)),
        "device_free": (c_void_p, c_void_p, c_void_p),
        "restore": (c_void_p, c_void_p, c_char_p, c_int),
        "verify_checkpoint": (c_void_p, c_char_p, c_int),
        "run": (c_void_p, c_void_p, c_char_p),
        "rest": (None, c_void_p),
        "argument": (c_void_p, *port, POINTER(c_void_p)),
        "result": (c_void_p, *port, POINTER(c_void_p)),
    }
    for name, (result, *arguments) in signatures.items():
        function = getattr(library, f"ncc_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def version() -> str:
    """The version of the runtime."""
    return str(_library().ncc_version().decode())


def _check(error: int | None) -> None:
    if error:
        message = _library().ncc_error_message(error).decode(errors="replace")
        _library().ncc_error_free(error)
        raise Error(message)


def verify_checkpoint(folder: StrPath, *, optimizer: bool = False) -> None:
    """Raises if a file does not match its checksum. The optimizer's is checked only if asked for."""
    _check(_library().ncc_verify_checkpoint(os.fsencode(folder), optimizer))


def _close(pointer: c_void_p, process: int) -> None:
    # A forked child, such as a data loader's, lacks the threads that closing would wait for.
    if process == os.getpid():
        _library().ncc_close(pointer)


class Handle:
    """An open model. It closes once no entry or array refers to it."""

    def __init__(self, path: bytes, threads: int) -> None:
        self.pointer = c_void_p()
        _check(_library().ncc_open(path, threads, byref(self.pointer)))
        # At exit, a daemon thread may still be inside a run.
        weakref.finalize(self, _close, self.pointer, os.getpid()).atexit = False
        self.lock = threading.RLock()
        self.shared = SharedArrays()
        self._process = os.getpid()

    @functools.cached_property
    def device(self) -> tuple[int, int]:
        """The GPU's number, and the stream of the model's runs."""
        number, stream = c_int(), c_void_p()
        _check(_library().ncc_device(self.pointer, byref(number), byref(stream)))
        return number.value, stream.value or 0

    def allocate_on_device(self, info: TensorInfo) -> DeviceArray:
        address = c_void_p()
        _check(_library().ncc_device_allocate(self.pointer, info.nbytes, byref(address)))
        return DeviceArray(address.value or 0, info.shape, info.dtype, self.device[0], self._free)

    def _free(self, address: int) -> None:
        if self._process == os.getpid():
            _check(_library().ncc_device_free(self.pointer, address))

    def restore(self, checkpoint: StrPath, match: Match) -> None:
        with self.lock:
            _check(_library().ncc_restore(self.pointer, os.fsencode(checkpoint), match))

    def rest(self) -> None:
        with self.lock:
            _library().ncc_rest(self.pointer)

    def text(self, name: Literal["target", "config", "source"]) -> str:
        return str(getattr(_library(), f"ncc_{name}")(self.pointer).decode(errors="replace"))

    def entries(self) -> list["Entry"]:
        count = _library().ncc_entry_count(self.pointer)
        return [Entry(self, _library().ncc_entry_at(self.pointer, i)[0]) for i in range(count)]


def _describe(tensors: list[_Tensor]) -> dict[str, TensorInfo]:
    infos = (
        TensorInfo(
            each.name.decode(errors="surrogateescape"),
            np.dtype(_TYPES[each.type]),
            tuple(each.shape[: each.rank]),
            _ROLES[each.role],
            each.bytes,
        )
        for each in tensors
    )
    return {info.name: info for info in infos}


def _is_bfloat16(value: Any) -> bool:
    return str(getattr(value, "dtype", "")).endswith("bfloat16")


def _view_of(value: Any, name: str) -> Array:
    """NumPy has no bfloat16, so of that it gives an exact copy in float32."""
    try:
        if _is_bfloat16(value):
            value = value.float() if hasattr(value, "float") else value.astype(np.float32)
        if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
            return np.asarray(value)
        return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"'{name}' cannot be read as an array in the CPU's memory: {error}") from None


def _conformed(array: Array, info: TensorInfo) -> Array:
    """The array itself if the runtime can use it as it is, or else a converted copy."""
    if array.shape != info.shape:
        raise Error(f"'{info.name}' has the shape {array.shape}, but must have {info.shape}")
    if array.dtype.kind not in {"f": "fiu", "i": "iu", "b": "b"}[info.dtype.kind]:
        raise Error(f"'{info.name}' holds {array.dtype}, but must hold {info.dtype}")
    if array.dtype == info.dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    with np.errstate(over="ignore"):
        converted = array.astype(info.dtype, order="C")
    if info.dtype.kind == "i":
        fits = np.array_equal(converted, array)
    else:
        fits = np.array_equal(np.isfinite(converted), np.isfinite(array))
    if not fits:
        raise Error(f"'{info.name}' holds a value that does not fit in {info.dtype}")
    return converted


def _allocate(info: TensorInfo) -> Array:
    memory = np.empty(info.nbytes + _ALIGNMENT, np.uint8)
    return np.ndarray(info.shape, info.dtype, memory, -memory.ctypes.data % _ALIGNMENT)


def _address_of(array: Array | Borrowed | DeviceArray) -> int:
    if isinstance(array, DeviceArray):
        return array._address
    return array.address if isinstance(array, Borrowed) else array.ctypes.data


class Entry:
    """A compiled function. Call it with its arguments by name."""

    def __init__(self, handle: Handle, entry: _Entry) -> None:
        self._handle = handle
        self._name: bytes = entry.name
        self.name = self._name.decode(errors="surrogateescape")
        self.arguments = _describe(entry.arguments[: entry.argument_count])
        self.results = _describe(entry.results[: entry.result_count])

    def __repr__(self) -> str:
        def brief(infos: dict[str, TensorInfo]) -> str:
            names = [info.name for info in infos.values() if info.role == "input"]
            return ", ".join(names[:4] + ["..."] * (len(names) > 4))

        return f"<ncc.Entry {self.name}({brief(self.arguments)}) -> ({brief(self.results)})>"

    def __call__(self, /, **arguments: Any) -> dict[str, Any]:
        """Runs once, and returns the results that do not stay in the runtime, as new arrays.

        They are on the GPU if an argument is.
        An argument holds for this call alone. If the entry updates it, it is updated in place.
        """
        given = {name: self._borrowable(name, value) for name, value in arguments.items()}
        on_gpu = {name for name, array in given.items() if isinstance(array, Borrowed)}
        allocate: Any = self._handle.allocate_on_device if on_gpu else _allocate
        results = {
            name: allocate(info) for name, info in self.results.items() if info.role == "input"
        }
        with self._handle.lock:
            self._handle.shared.send(self.arguments, self._upload, skipped=given)
            self._run_at(
                {name: _address_of(array) for name, array in given.items()},
                {name: _address_of(array) for name, array in results.items()},
                (on_gpu, results if on_gpu else ()),
            )
            for name, info in self.results.items():
                if info.role != "input" and name not in given and name in self._handle.shared:
                    self._handle.shared.receive(name, self._read("result", info))
        return results

    def _run_at(
        self,
        arguments: Mapping[str, int],
        results: Mapping[str, int],
        on_gpu: tuple[Container[str], Container[str]] = ((), ()),
    ) -> None:
        """Runs once on the memory at these addresses, which must have the ports' types and shapes.

        `on_gpu` names the arguments and the results whose memory is there.
        """
        bound = []
        with self._handle.lock:
            try:
                for side, addresses, infos, there in (
                    ("argument", arguments, self.arguments, on_gpu[0]),
                    ("result", results, self.results, on_gpu[1]),
                ):
                    for name, address in addresses.items():
                        function = f"bind_device_{side}" if name in there else f"bind_{side}"
                        self._call(function, name, address, infos[name].nbytes)
                        bound.append((function, name))
                _check(_library().ncc_run(self._handle.pointer, self._name))
            finally:
                for function, name in bound:
                    self._call(function, name, None, 0)

    def _borrowable(self, name: str, value: Any) -> Array | Borrowed:
        if name not in self.arguments:
            inputs = [info.name for info in self.arguments.values() if info.role == "input"]
            raise Error(f"{self.name} has no argument '{name}'; its inputs are {inputs}")
        updated = name in self.results and self.results[name].role != "input"
        if is_on_gpu(value):
            return self._borrow_on_gpu(self.arguments[name], value, updated)
        view = _view_of(value, name)
        array = _conformed(view, self.arguments[name])
        is_own = array is view and hasattr(value, "__dlpack__") and not _is_bfloat16(value)
        if updated and not (is_own and view.flags.writeable):
            raise Error(
                f"{self.name} updates '{name}' in place, which needs a writable, contiguous array "
                f"of {array.dtype}; or copy it into the model with model.update(...)"
            )
        return array

    def _borrow_on_gpu(self, info: TensorInfo, value: Any, updated: bool) -> Borrowed:
        name = info.name
        if self._handle.text("target") != "cuda":
            raise Error(f"'{name}' is on a GPU, which needs a model with target='cuda'")
        array = borrow(value, name, *self._handle.device)
        if array.shape != info.shape:
            raise Error(f"'{name}' has the shape {array.shape}, but must have {info.shape}")
        if array.dtype != info.dtype.name:
            raise Error(f"'{name}' holds {array.dtype}, but on a GPU it must hold {info.dtype}")
        if not array.dense:
            raise Error(f"'{name}' is on a GPU, so it must be contiguous")
        if updated and not array.writable:
            raise Error(f"{self.name} updates '{name}' in place, which needs a writable array")
        return array

    def _call(self, function: str, name: str, *rest: Any) -> None:
        call = getattr(_library(), f"ncc_{function}")
        with self._handle.lock:
            _check(call(self._handle.pointer, self._name, os.fsencode(name), *rest))

    def _upload(self, name: str, array: Array) -> None:
        self._call("set", name, array.ctypes.data, array.nbytes)

    def _set(self, name: str, value: Any) -> None:
        array = _conformed(_view_of(value, name), self.arguments[name])
        with self._handle.lock:
            self._upload(name, array)
            if name in self._handle.shared:
                self._handle.shared.receive(name, array)

    def _get(self, name: str) -> Array:
        with self._handle.lock:
            self._handle.shared.send([name], self._upload)
            return self._read("argument", self.arguments[name])

    def _share(self, name: str) -> Array:
        """A writable array that stays equal to the tensor, on any target."""
        with self._handle.lock:
            value = self._get(name)
            if value.flags.writeable:
                return value
            self._handle.shared.receive(name, value)
            return self._handle.shared[name]

    def _read(self, side: Literal["argument", "result"], info: TensorInfo) -> Array:
        address = c_void_p()
        self._call(side, info.name, byref(address))
        memory: Any = (ctypes.c_char * info.nbytes).from_address(address.value or 0)
        memory.owner = self._handle
        if self._handle.text("target") != "cpu":
            # A write would never reach the device, so this copy is read-only.
            memory = bytes(memory)
        return np.ndarray(info.shape, info.dtype, memory)
