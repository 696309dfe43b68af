"""Compiles a traced graph, and runs its entries on PyTorch's memory."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .. import model
from .._cache import model_file
from .._programs import Error, StrPath
from .._runtime import Entry, TensorInfo
from .backend_memory import Pool, gpu_memory
from .backend_module import FAULT, gradient_name, output_name, write_module
from .backend_trace import Trace


@dataclass(frozen=True)
class Options:
    """What `torch.compile(options=...)` may hold."""

    threads: int | None = None
    dtype: str = "f32"
    remarks: bool = False
    #: A folder for the model files.
    keep: StrPath | None = None
    schedules: StrPath | None = None
    options: Sequence[str] = ()

    @staticmethod
    def parse(given: Mapping[str, Any]) -> "Options":
        known = [field.name for field in fields(Options)]
        if unknown := [name for name in given if name not in known]:
            raise Error(f"the ncc backend has no option '{unknown[0]}'; it has {', '.join(known)}")
        parsed = Options(**given)
        if parsed.dtype not in ("f32", "bf16"):
            raise Error(f"the ncc backend's dtype is f32 or bf16, not '{parsed.dtype}'")
        return parsed


class Program:
    """The forward pass, and the backward pass for gradients of the results in `graded`."""

    def __init__(
        self, trace: Trace, graded: Sequence[int], *, name: str, options: Options, pool: Pool
    ) -> None:
        text, self._faults = write_module(trace, graded)
        self._gpu = gpu_memory(trace.device)
        entries = _compile(text, name, options, on_gpu=bool(self._gpu)).entries
        self._forward = entries["graph"]
        self._backward = entries["graph_backward"] if graded else None
        self._graded = graded
        self._pool = self._gpu or pool
        # What is saved lies in one block, which is large enough for huge pages.
        self._offsets: dict[str, int] = {}
        self._saved_bytes = 0
        for info in self._forward.results.values():
            if info.name.startswith("saved."):
                self._offsets[info.name] = self._saved_bytes
                self._saved_bytes += _staggered(info.nbytes, 256 if self._gpu else 64)

    def reads_later(self, name: str) -> bool:
        """Whether the backward pass reads this argument or output."""
        return self._backward is not None and name in self._backward.arguments

    def forward(self, values: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], Tensor]:
        """Gives the outputs, and the block that `backward` takes."""
        saved = self._pool.empty([self._saved_bytes], torch.uint8)
        outputs = self._run(self._forward, values, saved)
        if fault := int(outputs.get(FAULT, 0)):
            kind, message = self._faults[fault - 1]
            raise kind(message)
        return outputs, saved

    def backward(self, values: Mapping[str, Tensor], saved: Tensor) -> dict[str, Tensor]:
        assert self._backward and saved.nbytes == self._saved_bytes
        return self._run(self._backward, values, saved)

    def zero_gradients(self) -> dict[str, Tensor]:
        infos = (self._forward.results[output_name(place)] for place in self._graded)
        return {gradient_name(info.name): self._empty(info).zero_() for info in infos}

    def _empty(self, info: TensorInfo) -> Tensor:
        return self._pool.empty(info.shape, _TYPES[info.dtype.kind])

    def _run(self, entry: Entry, values: Mapping[str, Tensor], saved: Tensor) -> dict[str, Tensor]:
        tensors = {
            name: values[name].contiguous() for name in entry.arguments if name not in self._offsets
        }
        for name, x in tensors.items():
            info = entry.arguments[name]
            assert x.nbytes == info.nbytes and x.dtype == _TYPES[info.dtype.kind], name
        results = {
            name: self._empty(info)
            for name, info in entry.results.items()
            if name not in self._offsets
        }
        start = saved.data_ptr()
        addresses = {name: start + offset for name, offset in self._offsets.items()}
        addresses |= {name: x.data_ptr() for name, x in (tensors | results).items()}
        on_gpu: set[str] = set()
        if gpu := self._gpu:
            on_gpu = {name for name, x in (tensors | results).items() if gpu.holds(x)}
            on_gpu.update(self._offsets)
            gpu.hand_over(entry._handle)
        entry._run_at(
            {name: addresses[name] for name in entry.arguments},
            {name: addresses[name] for name in entry.results},
            (on_gpu, on_gpu),
        )
        # PyTorch's threads come next.
        entry._handle.rest()
        return results


_TYPES = {"f": torch.float32, "i": torch.int32, "b": torch.bool}


def _staggered(size: int, line: int) -> int:
    """Whole cache lines and five more, so that equal tensors do not start in one cache set."""
    return (size + line - 1) // line * line + 5 * line


def _model_file(text: str, name: str, keep: StrPath | None) -> AbstractContextManager[Path]:
    if keep is None:
        return model_file(text, lambda: text)
    path = Path(keep, f"{Path(name).name}-{hashlib.sha256(text.encode()).hexdigest()[:8]}.mlir")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return nullcontext(path)


def _compile(text: str, name: str, options: Options, *, on_gpu: bool) -> model.Model:
    threads = torch.get_num_threads() if options.threads is None else options.threads
    with _model_file(text, name, options.keep) as path:
        return model.compile(
            path,
            target="cuda" if on_gpu else "cpu",
            threads=None if on_gpu else threads,
            schedules=options.schedules,
            options=[*options.options, *["--remarks"] * options.remarks],
            dtype=options.dtype,
        )
