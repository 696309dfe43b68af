"""The stage `headline` of the hardware check: a whole step beside compiled PyTorch's, in turn."""

from __future__ import annotations

import json
import os
import signal
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

# PyTorch's cold compile is most of it.
SHARE_OF_TIME = 0.7


def compile_cold(ncc: str, config: Path, passes: int, arch: str, output: Path) -> dict:
    """Compiles to PTX as `ncc train` does, with no cache and no ptxas, and says how long it took."""
    rows = json.loads(config.read_text())["batch_size"]
    settings = ["dtype=bf16", f"batch_size={rows * passes}", f"micro_batch_size={rows}"]
    command = [ncc, str(config), "--target=cuda", f"--arch={arch}", "--entry=train_step",
               *(f"--set={each}" for each in settings), "--no-cache", "-o", str(output)]  # fmt: skip
    start = time.perf_counter()
    subprocess.run(command, check=True, env=os.environ | {"PATH": os.devnull})
    return {"to_ptx_s": time.perf_counter() - start, "cores": len(os.sched_getaffinity(0))}


class Headline:
    def __init__(self, check: Any, folder: Path, failed: type[Exception]) -> None:
        self.check, self.folder, self.failed = check, folder, failed
        self.plan = check.plan["headline"]
        self.config = folder / "models" / f"{self.plan['model']}.json"
        self.artifacts = {n: check.artifact(f"headline-{n}") for n in self.plan["passes"]}
        #: Times a turn of PyTorch's, once it has compiled.
        self.ask: Callable[[str], dict] | None = None

    def runner(self, passes: int, *words: Any) -> Any:
        """The driver's cache starts empty, and then spares the later turns its compiling."""
        cache = f"CUDA_CACHE_PATH={self.check.scratch}/driver-{passes}"
        return json.loads(self.check.output_of("env", cache, self.check.runner, *words))

    def compile_ours(self, passes: int) -> dict:
        if ncc := self.check.options.ncc:
            self.artifacts[passes] = self.check.scratch / f"headline-{passes}.ncx"
            try:
                made = compile_cold(
                    ncc, self.config, passes, self.check.arch, self.artifacts[passes]
                )
            except (OSError, subprocess.CalledProcessError) as error:
                raise self.failed(str(error)) from None
        else:
            made = self.plan["compiled"][self.check.arch][str(passes)]
        driver = self.runner(passes, "load", self.artifacts[passes])
        total = made["to_ptx_s"] + driver
        return made | {"compile_s": total, "driver_s": driver, "to_ptx_here": bool(ncc),
                       "detail": f"{total:.1f} s"}  # fmt: skip

    @contextmanager
    def pytorch(self) -> Iterator[Callable[[str], dict]]:
        """One process for all turns, since it compiles for minutes. Its caches start empty."""
        scratch, log = self.check.scratch, self.check.scratch / "pytorch.log"
        caches = {"TORCHINDUCTOR_CACHE_DIR": "inductor", "TRITON_CACHE_DIR": "triton"}
        command = [self.check.options.torch_python, self.folder / "peers.py", "torch-compile",
                   self.check.peer_device, "turns", self.config]  # fmt: skip
        with log.open("w") as errors:
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, bufsize=0,
                env=os.environ | {name: str(scratch / place) for name, place in caches.items()},
                start_new_session=True,
            )  # fmt: skip

        def stop() -> None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        def ask(request: str) -> dict:
            assert process.stdin and process.stdout
            with suppress(BrokenPipeError):
                process.stdin.write(f"{request}\n".encode())
            for line in process.stdout:
                if line.startswith(b'{"'):
                    return dict(json.loads(line))
            late = "\nit ran out of time" if timer.finished.is_set() else ""
            raise self.failed(log.read_text(errors="replace").strip()[-4000:] + late)

        timer = threading.Timer(self.check.seconds_for(SHARE_OF_TIME), stop)
        timer.start()
        try:
            yield ask
        finally:
            timer.cancel()
            stop()
            process.wait()

    def compile_theirs(self, ask: Callable[[str], dict]) -> dict:
        answer = ask("compile")
        self.ask = ask
        return answer | {"detail": f"{answer['compile_s']:.1f} s, with {answer['attention']}"}

    def take_turns(self, passes: int) -> dict:
        steps = max(self.check.plan["steps"] // passes, min(3, self.check.plan["steps"]))
        ours, theirs = [], []
        for _ in range(self.plan["turns"]):
            words = "bench", self.artifacts[passes], "train_step", steps, 1
            ours.append(self.runner(passes, *words)["step_ms"])
            if self.ask:
                theirs.append(self.ask(f"{passes} {steps}")["ms"])
        config = json.loads(self.config.read_text())
        result = {"ms": statistics.median(ours), "turns_ms": ours,
                  "tokens": config["batch_size"] * config["sequence_len"] * passes}  # fmt: skip
        if theirs:
            result |= {"peer_ms": statistics.median(theirs), "peer_turns_ms": theirs}
        return result

    def run(self) -> None:
        def name(passes: int) -> str:
            return f"{self.plan['model']}, {passes} {'pass' if passes == 1 else 'passes'}"

        record = partial(self.check.record, "headline")
        with self.pytorch() as ask:
            if "torch-compile" in self.check.options.peers:
                record("PyTorch's compile", partial(self.compile_theirs, ask))
            for passes in self.plan["passes"]:
                record(f"ncc's compile, {name(passes)}", partial(self.compile_ours, passes))
                record(name(passes), partial(self.take_turns, passes))
