"""A sweep: one `ncc train` for each size, budget and seed, in a folder that can be resumed."""

import fcntl
import hashlib
import json
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .._files import read_json, refuse_to_overwrite, write_json
from .._programs import Error, StrPath, find, set_options
from ..model import compile

FORMAT_VERSION = 1
MAX_STEPS = (1 << 31) - 1


@dataclass(frozen=True)
class Point:
    """A finished run."""

    #: The model and the keys that make its size.
    size: str
    parameters: int
    tokens: int
    #: Three times the matmuls and attention of the forward passes.
    flops: float
    #: The validation loss, in nats per token.
    loss: float
    #: "tokens" or "flops" and the amount asked for, or "steps" for the model's own length.
    budget: str = "steps"
    amount: float = 0
    seed: int = 0
    #: The run's folder, within the sweep's.
    run: str = ""


def _read_sweep(path: Path) -> tuple[Any, list[Point]]:
    file = read_json(path)
    if file.get("version") != FORMAT_VERSION:
        raise Error(f"{path} is not a sweep of version {FORMAT_VERSION}")
    try:
        points = [Point(**point) for point in file["points"]]
        if not all(
            0 < x < math.inf for p in points for x in (p.parameters, p.tokens, p.flops, p.loss)
        ):
            raise Error(f"{path}: parameters, tokens, flops and loss must be positive numbers")
    except (KeyError, TypeError) as error:
        raise Error(f"{path} has no valid list of points: {error}") from None
    return file.get("shared"), points


def read_points(path: StrPath) -> list[Point]:
    """The finished runs of a sweep's folder, or of its sweep.json."""
    return _read_sweep(Path(path, "sweep.json") if os.path.isdir(path) else Path(path))[1]


def _fingerprint(path: StrPath) -> str:
    """Of the size and both ends, since a corpus may be too large to read each time."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        head = file.read(1 << 20)
        file.seek(max(size - (1 << 20), 0))
        return hashlib.sha256(b"%d " % size + head + file.read()).hexdigest()[:16]


@dataclass(frozen=True)
class _Size:
    label: str
    #: What tells this size from any other, whatever its spelling.
    identity: str
    arguments: list[str]
    parameters: int
    step_tokens: int
    step_flops: int
    steps: int


def _measure(model: StrPath, size: Mapping[str, object], settings: Mapping[str, object]) -> _Size:
    options = set_options({**settings, **size})
    with tempfile.TemporaryDirectory(prefix="ncc-") as scratch:
        report = Path(scratch, "report.json")
        compiled = compile(model, entries=["forward"], options=[*options, f"--report={report}"])
        flops = read_json(report)["entries"]["forward"]["flops"]
    arguments = compiled.forward.arguments
    if "tokens" not in arguments or not flops:
        raise Error(f"{model} is no language model: forward needs `tokens` and a matmul")
    keys = ",".join(f"{key}={value}" for key, value in size.items())
    # A traced model is its config. Its text has source lines, which change with the compiler.
    text = Path(model).read_bytes() if os.fspath(model).endswith(".mlir") else b""
    identity = json.dumps(compiled.config, sort_keys=True).encode() + text
    return _Size(
        label=f"{Path(model).name} {keys}".strip(),
        identity=hashlib.sha256(identity).hexdigest()[:8],
        arguments=[os.fspath(model), *options],
        parameters=sum(math.prod(a.shape) for a in arguments.values() if a.role == "parameter"),
        step_tokens=math.prod(arguments["tokens"].shape),
        step_flops=3 * flops,
        steps=int(compiled.config.get("total_steps") or 0),
    )


def _run_to_end(command: Sequence[StrPath]) -> int:
    """Sends its output to standard error. Passes Ctrl-C on, and waits while the run saves."""
    with subprocess.Popen(command, stdout=2) as child:
        try:
            status = child.wait()
        except KeyboardInterrupt:
            child.send_signal(signal.SIGTERM)
            child.wait()
            raise
    if status in (128 + signal.SIGINT, 128 + signal.SIGTERM):
        raise KeyboardInterrupt
    return status


@dataclass
class Sweep:
    """Trains each of `models` at each of `sizes`, for each budget of `tokens` and of `flops`."""

    models: Sequence[StrPath]
    data: Sequence[StrPath]
    validation: Sequence[StrPath] = ()
    #: Config keys for each size. Without any, each model is taken as it is.
    sizes: Sequence[Mapping[str, object]] = ()
    #: With no budget at all, a run has its model's `total_steps`.
    tokens: Sequence[float] = ()
    flops: Sequence[float] = ()
    seeds: int = 1
    #: Config keys for all runs.
    settings: Mapping[str, object] = field(default_factory=dict)
    tokenizer: StrPath | None = None
    #: Go to `ncc train` as they are.
    options: Sequence[str] = ()
    threads: int | None = None

    def run(self, folder: StrPath) -> list[Point]:
        """Does the runs that `folder` lacks, and returns all that it then has."""
        shared = {
            "data": [_fingerprint(path) for path in self.data],
            "validation": [_fingerprint(path) for path in self.validation],
            "tokenizer": self.tokenizer and _fingerprint(self.tokenizer),
            "settings": sorted(set_options(self.settings)),
            "options": list(self.options),
        }
        plan = self._plan()
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        inputs = [*self.models, *self.data, *self.validation, *filter(None, [self.tokenizer])]
        for output in ("sweep.json", "scaling.png"):
            refuse_to_overwrite(folder / output, inputs)
        # NFS locks only a regular file that is open for writing, as flock(2) says.
        lock = os.open(folder / ".ncc-lock", os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return self._carry_out(plan, folder, shared)
        except BlockingIOError:
            raise Error(f"another sweep is writing to {folder}") from None
        finally:
            os.close(lock)

    def _plan(self) -> dict[str, tuple[_Size, int, dict[str, Any]]]:
        """By each run's name: its size, its steps and what its Point will hold."""
        budgets = [("tokens", n) for n in self.tokens] + [("flops", n) for n in self.flops]
        if not all(0 < amount < math.inf for _, amount in budgets) or self.seeds < 1:
            raise Error("budgets and the number of seeds must be positive")
        sizes = [
            _measure(m, size, self.settings) for m in self.models for size in self.sizes or [{}]
        ]
        plan = {}
        for budget, amount in budgets or [("steps", 0)]:
            for size in sizes:
                cost = size.step_tokens if budget == "tokens" else size.step_flops
                steps = round(amount / cost) if budgets else size.steps
                if not 1 <= steps <= MAX_STEPS:
                    raise Error(f"{size.label} would train for {steps} steps; change the budget")
                stem = re.sub(r"[^\w=,.]+", "-", size.label)[:120]
                for seed in range(self.seeds):
                    length = f"{budget}={amount:g}" if budgets else f"steps={steps}"
                    name = f"{stem}-{length}-seed={seed}-{size.identity}"
                    known = dict(budget=budget, amount=amount, seed=seed, run=name)
                    plan[name] = (size, steps, known)
        return plan

    def _carry_out(
        self,
        plan: dict[str, tuple[_Size, int, dict[str, Any]]],
        folder: Path,
        shared: dict[str, Any],
    ) -> list[Point]:
        path = folder / "sweep.json"
        earlier, points = _read_sweep(path) if path.exists() else (shared, [])
        started = points or any(folder.glob("*/step-*"))
        if started and (
            changed := [key for key in shared if shared[key] != (earlier or {}).get(key)]
        ):
            raise Error(f"{folder} holds a sweep with other {changed[0]}; choose another folder")

        def save() -> None:
            listed = [asdict(point) for point in points]
            write_json(path, {"version": FORMAT_VERSION, "shared": shared, "points": listed})

        save()
        failed = []
        for number, (name, (size, steps, known)) in enumerate(plan.items(), 1):
            if any(point.run == name for point in points):
                continue
            print(f"run {number} of {len(plan)}: {size.label}, {steps} steps", file=sys.stderr)
            loss = self._train(size, steps, known["seed"], folder / name)
            if loss is None:
                failed.append(name)
                continue
            work = (steps * size.step_tokens, steps * size.step_flops)
            points.append(Point(size.label, size.parameters, *work, loss, **known))
            save()
        if failed:
            raise Error(
                f"{len(failed)} of {len(plan)} runs failed, first {failed[0]}; the rest are kept"
            )
        return points

    def _train(self, size: _Size, steps: int, seed: int, folder: Path) -> float | None:
        command: list[StrPath] = [find("bin/ncc"), "train", *size.arguments, "--data", *self.data]
        command += [f"--set=total_steps={steps}", f"--seed={seed}", f"--out={folder}", "--resume"]
        command += ["--keep=1", "--sample-tokens=0", *(f"--val={p}" for p in self.validation)]
        command += [f"--tokenizer={self.tokenizer}"] if self.tokenizer else []
        command += [f"--threads={self.threads}"] if self.threads else []
        if _run_to_end([*command, *self.options]) != 0:
            return None
        last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
        if last["step"] != steps or "val_loss" not in last:
            raise Error(f"{folder} ends with no validation loss at step {steps}; give --val")
        return float(last["val_loss"])
