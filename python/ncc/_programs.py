"""Finds and runs the native parts: those in the wheel, or those below NCC_PREFIX."""

import argparse
import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

StrPath = str | os.PathLike[str]


class Error(Exception):
    """A refusal. The message names the cause."""

    __module__ = "ncc"


class CompileError(Error):
    """Carries what the compiler printed."""

    __module__ = "ncc"


def find(*patterns: str) -> Path:
    """The first native file that matches one of these globs."""
    if prefix := os.environ.get("NCC_PREFIX"):
        roots = [Path(prefix)]
    else:
        roots = [Path(folder, "_native") for folder in sys.modules["ncc"].__path__]
    for root in roots:
        for pattern in patterns:
            for path in root.glob(pattern):
                return path.absolute()
    raise Error(
        f"there is no {patterns[0]} in {roots[0]}; install this package with pip, "
        "or set NCC_PREFIX to ncc's build folder or install prefix"
    )


def set_options(settings: Mapping[str, object]) -> list[str]:
    """The --set options for these config keys."""

    def spell(value: object) -> str:
        return json.dumps(value) if value is None or isinstance(value, bool) else str(value)

    return [f"--set={key}={spell(value)}" for key, value in settings.items()]


def run_compiler(arguments: Sequence[StrPath], cwd: StrPath | None = None) -> str:
    """Runs ncc and returns its output. Its warnings and remarks go on to standard error."""
    # In a program that mpirun has started, ncc would leave the work to rank 0.
    alone = {**os.environ, "OMPI_COMM_WORLD_SIZE": "1"}
    done = subprocess.run(
        [find("bin/ncc"), *arguments],
        cwd=cwd,
        env=alone,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode != 0:
        message = done.stderr.strip().removeprefix("ncc: error: ")
        if "error while loading shared libraries" in message:
            message += "\nthe compiler needs LLVM and MLIR 22: apt-get install libmlir-22"
        raise CompileError(message or f"ncc ended with status {done.returncode}")
    sys.stderr.write(done.stderr)
    return done.stdout


def run_command(parser: argparse.ArgumentParser, arguments: Sequence[str] | None) -> int:
    """Calls the `action` that the parser picks, and turns a refusal into a message and a status."""
    options = parser.parse_args(arguments)
    try:
        options.action(options)
    except (Error, OSError) as error:
        print(f"{parser.prog}: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _become(program: str, is_script: bool = False) -> NoReturn:
    # Python ignores this signal, and a program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        path = find(f"bin/{program}")
    except Error as error:
        sys.exit(f"{program}: error: {error}")
    # --target stablehlo runs on the JAX of this environment.
    os.environ.setdefault("NCC_PYTHON", sys.executable)
    if is_script:
        os.execv(sys.executable, [sys.executable, str(path), *sys.argv[1:]])
    os.execv(path, [program, *sys.argv[1:]])


def ncc() -> None:
    _become("ncc")


def ncc_opt() -> None:
    _become("ncc-opt")


def ncc_lit() -> None:
    _become("ncc-lit", is_script=True)


def ncc_run() -> None:
    _become("ncc-run")
