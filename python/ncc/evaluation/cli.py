"""ncc-eval: the command line."""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from .. import checkpoint
from .._programs import CompileError, Error, run_command
from ..convert import tokenizers
from ..model import Model, compile
from ..tokenizer import Tokenizer
from .bpb import bits_per_byte, count_rows, have_same_tokens, read_documents
from .bundle import read_bundle
from .tasks import core


def _bar(label: str, total: int, unit: str) -> Any:
    """In a log, it leaves a line every five seconds."""
    return tqdm(
        desc=label,
        total=total,
        bar_format="{l_bar}{bar}| {n}/{total} " + unit + " [{elapsed}<{remaining}]",
        mininterval=0.1 if sys.stderr.isatty() else 5,
        smoothing=0,
    )


def _open_model(given: argparse.Namespace, folder: Path) -> Model:
    """`forward` only holds the weights here, so the smaller it is, the better."""
    keywords = {"entries": ["forward"], "target": given.target, "threads": given.threads}
    options = [f"--set={each}" for each in ("batch_size=1", "micro_batch_size=1", *given.set)]
    try:
        return compile(folder, options=[*options, "--length=2"], **keywords)
    except CompileError:
        # Not every model can be shortened.
        return compile(folder, options=options, **keywords)


def _open_tokenizer(given: argparse.Namespace, folder: Path, model: Model, bare: Path) -> Tokenizer:
    """`bare` is a place for the file of byte tokens."""
    if model.tokenizer:
        own = Tokenizer(model.tokenizer)
        if given.tokenizer and not have_same_tokens(Tokenizer(given.tokenizer), own):
            raise Error(f"{folder} was trained with another tokenizer than {given.tokenizer}")
        return own
    if given.tokenizer:
        return Tokenizer(given.tokenizer)
    if [each.shape[-1] for each in model.forward.results.values()] != [256]:
        raise Error(f"{folder} has no tokenizer; name the model's own with --tokenizer")
    bare.write_bytes(tokenizers.Tokenizer().serialize())
    return Tokenizer(bare)


def _check_options(given: argparse.Namespace) -> None:
    if not given.core and not given.bpb:
        raise Error("say what to measure: --core BUNDLE, --bpb FILE, or both")
    needs = {"max_per_task": "core", "max_tokens": "bpb", "length": "bpb", "separator": "bpb"}
    for option, needed in needs.items():
        if getattr(given, option) is not None and not getattr(given, needed):
            raise Error(f"--{option.replace('_', '-')} is only for --{needed}")


def _evaluate(given: argparse.Namespace) -> None:
    _check_options(given)
    folder = checkpoint.find(given.checkpoint)
    tasks = read_bundle(given.core, given.max_per_task) if given.core else []
    model = _open_model(given, folder)
    with tempfile.TemporaryDirectory(prefix="ncc-") as scratch:
        tokenizer = _open_tokenizer(given, folder, model, Path(scratch, "tokenizer.json"))
        documents = read_documents(given.bpb, tokenizer, given.separator) if given.bpb else []

    results: dict[str, Any] = {}
    context = model.context
    if documents:
        length = given.length or min(model.config.get("train_length") or context, context)
        if length > context:
            raise Error(f"--length {length} is more than the model's context, {context}")
        with _bar("bits per byte", count_rows(documents, length, given.max_tokens), "rows") as bar:
            results |= bits_per_byte(
                model,
                tokenizer,
                documents,
                length=length,
                tokens=given.max_tokens,
                progress=bar.update,
            )
    if tasks:
        with _bar("CORE", sum(len(task.items) for task in tasks), "examples") as bar:
            results |= core(model, tokenizer, tasks, bar.update)
        if cropped := sum(each["cropped"] for each in results["tasks"].values()):
            print(f"note: examples cut to their last {context} tokens: {cropped}", file=sys.stderr)
    print(json.dumps(results, indent=2))


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a positive integer, not '{text}'")
    return int(text)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "ncc-eval", description="Measures a checkpoint as nanochat does, and prints JSON."
    )
    add = parser.add_argument
    add("checkpoint", metavar="CHECKPOINT", help="or a run, for its newest")
    add("--core", metavar="BUNDLE", help="CORE, on the folder of core.yaml or on eval_bundle.zip")
    add("--max-per-task", metavar="N", type=int, help="examples of each task; by default all")
    add("--bpb", metavar="FILE", nargs="+", help="bits per byte, on these documents")
    add("--separator", metavar="LINE", help="in plain text, a line that ends a document")
    add("--length", metavar="N", type=_count, help="tokens in a row; by default as for training")
    add("--max-tokens", metavar="N", type=_count, help="to score; by default as many as the files'")
    add("--tokenizer", metavar="FILE", help="for a checkpoint that has none")
    add("--set", metavar="KEY=VALUE", action="append", default=[], help="such as dtype=bf16")
    add("--target", choices=["cpu", "cuda"], default="cpu")
    add("--threads", metavar="N", type=_count, help="by default all that this process may use")
    parser.set_defaults(action=_evaluate)
    return run_command(parser, arguments)
