"""A run's metrics.jsonl as TensorBoard's events."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from .._files import require, staged
from .._programs import Error, StrPath

SECONDS_BETWEEN_LOOKS = 10


def _scalars(log: Path) -> Iterator[tuple[str, float, int]]:
    """Names, values and steps. What follows the last line end is still being written."""
    for number, line in enumerate(log.read_bytes().split(b"\n")[:-1], 1):
        try:
            fields = dict(json.loads(line))
            step = int(fields.pop("step"))
            values = {
                name: math.nan if each is None else float(each) for name, each in fields.items()
            }
        except (ValueError, TypeError, KeyError, RecursionError):
            raise Error(f"{log}:{number} is not a line of metrics") from None
        yield from ((name, value, step) for name, value in values.items())


def _add_new(library: Any, log: Path, folder: Path, written: dict[str, int]) -> None:
    """`written` has the last step of each metric. A resumed run repeats steps, with the same values."""
    if new := [each for each in _scalars(log) if each[2] > written.get(each[0], -1)]:
        with closing(library.Writer(str(folder))) as writer:
            for name, value, step in new:
                writer.add_scalar(name, value, step)
                written[name] = step


def export_metrics(run: StrPath, output: StrPath, *, follow: bool = False) -> None:
    """Makes a folder for `tensorboard --logdir`. With `follow`, goes on adding to it for ever."""
    library = require("tensorboard.summary", "Writing TensorBoard's events")
    log = Path(run, "metrics.jsonl")
    if not log.is_file():
        raise Error(f"{run} is not a run: it has no metrics.jsonl")
    written: dict[str, int] = {}
    with staged(output) as stage:
        stage.mkdir()
        _add_new(library, log, stage, written)
    while follow:
        time.sleep(SECONDS_BETWEEN_LOOKS)
        _add_new(library, log, Path(output), written)
