"""Memory for the tensors that a graph gives, which is used again once PyTorch lets go of it."""

import collections
import math
import threading
import weakref
from collections.abc import Sequence

import numpy as np
import torch

from .._device import borrow
from .._runtime import Array, Handle

_ALIGNMENT = 64
# The C library keeps smaller blocks itself.
_LEAST_BYTES = 1 << 17


class GpuMemory:
    """PyTorch's own allocator, which uses blocks again in the order of its stream."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self._device)

    def holds(self, x: torch.Tensor) -> bool:
        return x.is_cuda

    def hand_over(self, handle: Handle) -> None:
        """Makes the model's stream wait for all that PyTorch's has queued so far."""
        with torch.cuda.device(self._device):
            borrow(self.empty([1], torch.uint8), "the graph", *handle.device)


def gpu_memory(device: torch.device) -> GpuMemory | None:
    return GpuMemory(device) if device.type == "cuda" else None


class Pool:
    """Fresh pages cost a fault each. At most as much lies idle as was ever in use at once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # A tensor may die at any moment, even while its thread holds the lock.
        self._returned: collections.deque[Array] = collections.deque()
        #: By size, and the sizes that were returned longest ago first.
        self._idle: dict[int, list[Array]] = {}
        self._idle_bytes = self._used_bytes = self._peak_bytes = 0

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        size = math.prod(shape) * dtype.itemsize
        if size < _LEAST_BYTES:
            return torch.empty(shape, dtype=dtype, device="cpu")
        block = self._take(size + _ALIGNMENT)
        element = torch.empty(0, dtype=dtype, device="cpu").numpy().dtype
        array: Array = np.ndarray(shape, element, block, -block.ctypes.data % _ALIGNMENT)
        # The tensor's storage holds the array, for as long as any view of it lives.
        weakref.finalize(array, self._returned.append, block).atexit = False
        return torch.from_numpy(array)

    def _take(self, size: int) -> Array:
        with self._lock:
            while self._returned:
                block = self._returned.popleft()
                self._idle[block.size] = self._idle.pop(block.size, [])
                self._idle[block.size].append(block)
                self._idle_bytes += block.size
                self._used_bytes -= block.size
            self._used_bytes += size
            self._peak_bytes = max(self._peak_bytes, self._used_bytes)
            if size in self._idle:
                return self._pop(size)
            while self._idle_bytes > self._peak_bytes:
                self._pop(next(iter(self._idle)))
            return np.empty(size, np.uint8)

    def _pop(self, size: int) -> Array:
        block = self._idle[size].pop()
        if not self._idle[size]:
            del self._idle[size]
        self._idle_bytes -= size
        return block
