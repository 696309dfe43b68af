"""Reads nanochat's bundle of evaluation tasks, and checks all of it before any is scored."""

import csv
import dataclasses
import io
import json
import random
import zipfile
from pathlib import Path
from typing import Any

import yaml

from .._files import MAX_JSON_BYTES
from .._programs import Error, StrPath

Item = dict[str, Any]
_Place = Path | zipfile.Path

#: For each type of task: the fields that hold a text, and the one that holds the candidates.
_FIELDS = {
    "multiple_choice": (["query"], "choices"),
    "schema": (["continuation"], "context_options"),
    "language_modeling": (["context", "continuation"], None),
}
_SHUFFLE_SEED = 1337


@dataclasses.dataclass
class Task:
    label: str
    #: multiple_choice, schema or language_modeling.
    kind: str
    shots: int
    #: What stands between a context and its answer.
    delimiter: str
    #: The accuracy of guessing, from 0 to below 1.
    baseline: float
    #: Shuffled, and cut to the limit.
    items: list[Item]


def _read(file: _Place) -> str:
    if not file.is_file():
        raise Error(f"there is no {file}")
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_JSON_BYTES + 1)
        if len(data) > MAX_JSON_BYTES:
            raise Error(f"{file} is larger than {MAX_JSON_BYTES >> 20} MB")
        return data.decode("utf-8-sig")
    except (UnicodeDecodeError, zipfile.BadZipFile) as error:
        raise Error(f"cannot read {file}: {error}") from None


def _read_baselines(file: _Place) -> dict[str, str]:
    try:
        rows = csv.DictReader(io.StringIO(_read(file), newline=""))
        return {row["Eval Task"]: row["Random baseline"] for row in rows}
    except KeyError as error:
        raise Error(f"{file} has no column {error}") from None
    except csv.Error as error:
        raise Error(f"cannot read {file}: {error}") from None


def _is_text(value: object) -> bool:
    """An answer may be stored as a number."""
    return isinstance(value, str | int | float)


def _check_item(item: Any, kind: str, place: str) -> None:
    if not isinstance(item, dict):
        raise Error(f"{place} is not a JSON object")
    texts, candidates = _FIELDS[kind]
    for name in texts:
        if not _is_text(item.get(name)):
            raise Error(f"{place} has no text '{name}', which a {kind} task needs")
    if not candidates:
        return
    options, gold = item.get(candidates), item.get("gold")
    if not isinstance(options, list) or not all(map(_is_text, options)):
        raise Error(f"{place} has no list of texts '{candidates}', which a {kind} task needs")
    if not isinstance(gold, int) or not 0 <= gold < len(options):
        raise Error(f"{place}: 'gold' must be the index of one of the {candidates}, not {gold!r}")


def _read_items(file: _Place, kind: str) -> list[Item]:
    items = []
    for number, line in enumerate(_read(file).split("\n"), 1):
        if not line.strip():
            continue
        try:
            items.append(json.loads(line))
        except (ValueError, RecursionError) as error:
            raise Error(f"{file}:{number} is not JSON: {error}") from None
        _check_item(items[-1], kind, f"{file}:{number}")
    return items


def _read_task(root: _Place, stated: Any, baselines: dict[str, str], limit: int | None) -> Task:
    stated = stated if isinstance(stated, dict) else {}
    stated = {"continuation_delimiter": " "} | stated
    for name in ("label", "dataset_uri", "icl_task_type", "continuation_delimiter"):
        if not isinstance(stated.get(name), str):
            raise Error(f"a task of {root / 'core.yaml'} has no text '{name}'")
    label, kind = stated["label"], stated["icl_task_type"]
    if kind not in _FIELDS:
        raise Error(f"task {label} has the type '{kind}'; the types are {', '.join(_FIELDS)}")
    match stated.get("num_fewshot"):
        case [int(shots), *_] if shots >= 0:
            pass
        case _:
            raise Error(f"num_fewshot of task {label} must be a list of counts, such as [0]")
    try:
        baseline = 0.01 * float(baselines[label])
    except (KeyError, TypeError, ValueError):
        raise Error(f"{root / 'eval_meta_data.csv'} has no random baseline for {label}") from None
    if not 0 <= baseline < 1:
        raise Error(f"the random baseline of {label} must be a percentage below 100")

    items = _read_items(root / "eval_data" / stated["dataset_uri"], kind)
    random.Random(_SHUFFLE_SEED).shuffle(items)
    items = items[:limit]
    if len(items) <= shots:
        raise Error(f"task {label} takes {shots} shots, so needs more than {len(items)} examples")
    return Task(label, kind, shots, stated["continuation_delimiter"], baseline, items)


def read_bundle(path: StrPath, max_per_task: int | None = None) -> list[Task]:
    """`path` is the folder that holds core.yaml, or nanochat's eval_bundle.zip.

    A limit of 0 or less is none, as in nanochat.
    """
    root: _Place = zipfile.Path(path) if zipfile.is_zipfile(path) else Path(path)
    if (root / "eval_bundle" / "core.yaml").is_file():
        root = root / "eval_bundle"
    try:
        config = yaml.safe_load(_read(root / "core.yaml"))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise Error(f"{root / 'core.yaml'} is not YAML: {error}") from None
    stated = config.get("icl_tasks") if isinstance(config, dict) else None
    if not isinstance(stated, list) or not stated:
        raise Error(f"{root / 'core.yaml'} has no list of icl_tasks")
    baselines = _read_baselines(root / "eval_meta_data.csv")
    limit = max_per_task if max_per_task and max_per_task > 0 else None
    tasks: dict[str, Task] = {}
    for each in stated:
        task = _read_task(root, each, baselines, limit)
        if tasks.setdefault(task.label, task) is not task:
            raise Error(f"{root / 'core.yaml'} has two tasks with the label {task.label}")
    return list(tasks.values())
