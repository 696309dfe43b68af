"""Runs what `ncc --target stablehlo` exports, through JAX's PJRT client.

python -m ncc.stablehlo train|run|bench MODEL --device cpu|gpu|tpu [ncc's options]
"""

import argparse
import os
import signal
import socket
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._files import require
from ._programs import Error, StrPath, find, run_command, run_compiler, set_options

DEVICES = ("cpu", "gpu", "tpu")
EXPORT_VERSION = 1
_TYPES = {"f32": np.float32, "i32": np.int32, "i1": np.bool_}


def export(model: StrPath, entry: str = "train_step", **settings: object) -> str:
    """The text of one entry of a preset, config, .mlir or .ncx. Keywords override the config."""
    options = ["--target=stablehlo", f"--entry={entry}", "-o", "-", *set_options(settings)]
    return run_compiler(["compile", *options, "--", model])


@dataclass(frozen=True)
class Argument:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    role: str
    default: float | None
    #: The values that an integer may have, from the first to below the second.
    range: tuple[int, ...] | None


def _find_device(kind: str | None) -> Any:
    jax = require("jax", "running StableHLO")
    if kind is not None and kind not in DEVICES:
        raise Error(f"the device must be one of {', '.join(DEVICES)}, not '{kind}'")
    try:
        return jax.local_devices(backend=kind)[0]
    except RuntimeError as error:
        raise Error(f"JAX finds no {kind or 'device'}: {error}") from None


def _read_signature(text: str) -> tuple[list[Argument], list[str]]:
    ir = require("jax.extend.mlir.ir", "running StableHLO")
    # The context of any lowered function knows StableHLO.
    with require("jax", "running StableHLO").jit(lambda: ()).lower().compiler_ir().context:
        try:
            module = ir.Module.parse(text)
            version = module.operation.attributes["nc.export_version"].value
        except (ir.MLIRError, KeyError) as error:
            raise Error(f"not a module that ncc exported: {str(error)[:300]}") from None
        if version > EXPORT_VERSION:
            raise Error(f"the module has version {version}; this package reads {EXPORT_VERSION}")
        main = ir.SymbolTable(module.operation)["main"]

        def each(name: str) -> list[Any]:
            return list(main.attributes[name]) if name in main.attributes else []

        arguments = [
            Argument(
                given["nc.name"].value,
                np.dtype(_TYPES[str(tensor.element_type)]),
                tuple(tensor.shape),
                given["nc.role"].value,
                given["nc.default"].value if "nc.default" in given else None,
                tuple(end.value for end in given["nc.range"]) if "nc.range" in given else None,
            )
            for tensor, given in zip(main.type.inputs, each("arg_attrs"))
        ]
        return arguments, [given["nc.name"].value for given in each("res_attrs")]


class Program:
    """One exported entry, compiled for a device: by default the one that JAX prefers."""

    def __init__(self, text: str, device: str | None = None) -> None:
        self.device = _find_device(device)
        self.arguments, self.results = _read_signature(text)
        self._jax = require("jax", "running StableHLO")
        options = require("jax.extend.backend", "running StableHLO").get_compile_options(
            num_replicas=1, num_partitions=1, device_assignment=np.array([[self.device]])
        )
        try:
            self._executable = self.device.client.compile_and_load(text, [self.device], options)
        except RuntimeError as error:
            raise Error(f"XLA cannot compile the module: {str(error)[:1000]}") from None

    def __call__(self, *groups: Mapping[str, Any], **named: Any) -> dict[str, Any]:
        """Runs it on tensors by name; a later one wins, and those that it does not take are ignored.

        A JAX array is used up if a result replaces it, as the parameters of a training step are.
        """
        tensors = {name: value for group in (*groups, named) for name, value in group.items()}
        arrays = [self._place(info, tensors.get(info.name)) for info in self.arguments]
        return dict(zip(self.results, self._execute(arrays)))

    def _execute(self, arrays: Sequence[Any]) -> list[Any]:
        try:
            return list(self._executable.execute(arrays))
        except (RuntimeError, ValueError) as error:
            raise Error(f"XLA failed: {str(error)[:1000]}") from None

    def _place(self, info: Argument, value: Any) -> Any:
        if value is None:
            if info.default is None and info.role != "state":
                raise Error(f"the {info.role} '{info.name}' is missing")
            value = np.full(info.shape, info.default or 0, info.dtype)
        on_device = isinstance(value, self._jax.Array)
        if on_device and value.is_deleted():
            raise Error(f"'{info.name}' was used up by an earlier run; pass that run's result")
        if np.shape(value) != info.shape:
            raise Error(f"'{info.name}' has shape {np.shape(value)}, but must have {info.shape}")
        if on_device and value.dtype == info.dtype and not info.range:
            return self._jax.device_put(value, self.device)
        value = np.asarray(value)
        if not np.can_cast(value.dtype, info.dtype, "same_kind"):
            raise Error(f"'{info.name}' is {value.dtype}, but must be {info.dtype}")
        if info.dtype == np.int32:
            low, high = info.range or (-(2**31), 2**31)
            if int(value.min()) < low or int(value.max()) >= high:
                raise Error(f"'{info.name}' must be at least {low} and below {high}")
        # A copy, since XLA may write over what it is given.
        return self._jax.device_put(np.array(value, info.dtype), self.device, may_alias=False)


class _Server:
    """Keeps programs and tensors for `ncc run`, `bench` and `train`.

    A request is a line with the size of its payload, a method's name and that method's arguments,
    and then the payload. An answer is its size in 8 bytes, negative for an error, and its bytes.
    """

    def __init__(self, device: str | None) -> None:
        self.device = device
        self.programs: dict[str, Program] = {}
        self.tensors: dict[str, Any] = {}

    def compile(self, text: bytes, name: str) -> None:
        if name not in self.programs:
            self.programs[name] = Program(text.decode(), self.device)

    def set(self, raw: bytes, name: str) -> None:
        self.tensors[name] = raw

    def run(self, _: bytes, name: str, *ports: str) -> None:
        program, count = self.programs[name], len(self.programs[name].arguments)
        for info, port in zip(program.arguments, ports):
            if isinstance(raw := self.tensors[port], bytes):
                value = np.frombuffer(raw, info.dtype).reshape(info.shape)
                self.tensors[port] = program._place(info, value)
        results = program._execute([self.tensors[port] for port in ports[:count]])
        self.tensors.update(zip(ports[count:], results))

    def get(self, _: bytes, name: str) -> bytes:
        return np.array(self.tensors[name]).tobytes()

    def wait(self, _: bytes) -> None:
        require("jax", "running StableHLO").block_until_ready(self.tensors)

    def drop(self, _: bytes, *names: str) -> None:
        for name in names:
            self.tensors.pop(name, None)

    def serve(self) -> None:
        # ncc decides when to stop, and needs the tensors for its last checkpoint.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        with socket.socket(fileno=0) as link, link.makefile("rb") as requests:
            for line in requests:
                size, method, *arguments = line.decode().split()
                payload = requests.read(int(size))
                try:
                    answer, sign = getattr(self, method)(payload, *arguments) or b"", 1
                except (Error, RuntimeError, MemoryError) as error:
                    answer, sign = (str(error) or "out of memory").encode(), -1
                link.sendall((sign * len(answer)).to_bytes(8, sys.byteorder, signed=True))
                link.sendall(answer)


def _become_ncc(options: argparse.Namespace) -> None:
    # --device may stand anywhere among ncc's own options.
    parser = argparse.ArgumentParser("python -m ncc.stablehlo", add_help=False, allow_abbrev=False)
    parser.add_argument("--device", choices=DEVICES, default=options.device)
    own, rest = parser.parse_known_args(options.arguments)
    device = ["--arch", own.device] if own.device else []
    os.environ["NCC_PYTHON"] = sys.executable
    os.execv(find("bin/ncc"), ["ncc", options.command, "--target", "stablehlo", *device, *rest])


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if len(arguments) == 2 and arguments[0] == "--serve":
        try:
            _Server(arguments[1] or None).serve()
        except ConnectionError:
            return 1
        return 0
    parser = argparse.ArgumentParser(
        "python -m ncc.stablehlo", description="Runs a command of ncc on XLA."
    )
    parser.add_argument("--device", choices=DEVICES, help="by default the one that JAX prefers")
    parser.add_argument("command", choices=("train", "run", "bench"))
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="MODEL and ncc's options")
    parser.set_defaults(action=_become_ncc)
    return run_command(parser, arguments)


if __name__ == "__main__":
    sys.exit(main())
