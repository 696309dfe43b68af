"""ncc-convert: the command line."""

import argparse
from collections.abc import Callable, Sequence

from .. import checkpoint
from .._programs import Error, run_command
from . import huggingface
from .checkpoints import export_checkpoint, import_checkpoint
from .data import import_hdf5, import_parquet
from .metrics import export_metrics
from .tokenizers import export_tokenizer, import_tokenizer


def _refuse(given: argparse.Namespace, kind: str, *options: str) -> None:
    for option in options:
        if getattr(given, option) not in (None, False):
            raise Error(f"--{option.replace('_', '-')} is only for {kind}")


def _import(given: argparse.Namespace) -> None:
    if huggingface.is_model(given.source):
        _refuse(given, "nanochat's checkpoints", "tokenizer")
        huggingface.import_model(
            given.source,
            given.output,
            context=given.context,
            trust_remote_code=given.trust_remote_code,
        )
    else:
        _refuse(given, "Hugging Face models", "context", "trust_remote_code")
        import_checkpoint(given.source, given.output, given.tokenizer)


def _export(given: argparse.Namespace) -> None:
    if huggingface.was_imported(checkpoint.find(given.source)):
        huggingface.export_model(
            given.source, given.output, trust_remote_code=given.trust_remote_code
        )
    else:
        _refuse(given, "Hugging Face models", "trust_remote_code")
        export_checkpoint(given.source, given.output)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "ncc-convert", description="Converts the files of Hugging Face and nanochat."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(
        name: str, summary: str, source: str, output: str, action: Callable[..., None]
    ) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument("source", metavar=source, nargs="+" if source == "SHARD" else None)
        command.add_argument("-o", "--output", metavar=output, required=True, help="must be new")
        command.set_defaults(action=action)
        return command

    importing = add(
        "import",
        "a Hugging Face model, by name or folder, or nanochat's model_NNNNNN.pt, to a checkpoint",
        "MODEL",
        "DIR",
        _import,
    )
    importing.add_argument(
        "--tokenizer", metavar="FILE", help="nanochat's; by default the one near the model"
    )
    importing.add_argument(
        "--context", metavar="N", type=int, help="the most positions; by default the model's own"
    )
    exporting = add(
        "export",
        "a checkpoint back to Hugging Face's files, or one of the nanochat family to nanochat's",
        "CHECKPOINT",
        "DIR",
        _export,
    )
    for command in (importing, exporting):
        command.add_argument(
            "--trust-remote-code", action="store_true", help="run code from the model's folder"
        )
    add(
        "import-tokenizer",
        "nanochat's tokenizer.pkl to ncc's file",
        "FILE.pkl",
        "FILE.json",
        lambda given: import_tokenizer(given.source, given.output),
    )
    add(
        "export-tokenizer",
        "ncc's BPE tokenizer to nanochat's tokenizer.pkl",
        "FILE.json",
        "FILE.pkl",
        lambda given: export_tokenizer(given.source, given.output),
    )
    add(
        "parquet",
        "Parquet shards, or folders of them, to DIR/train and DIR/val",
        "SHARD",
        "DIR",
        lambda given: import_parquet(given.source, given.output, given.tokenizer),
    ).add_argument("--tokenizer", metavar="FILE", help="write token files, not JSON Lines")
    add(
        "tensorboard",
        "a run's metrics to TensorBoard's events",
        "RUN",
        "DIR",
        lambda given: export_metrics(given.source, given.output, follow=given.follow),
    ).add_argument("--follow", action="store_true", help="go on adding steps until Ctrl-C")
    meaning = add(
        "hdf5",
        "nanochat-jax's HDF5 tokens to a token file; by default the ids are bytes",
        "FILE.h5",
        "FILE.tokens",
        lambda given: import_hdf5(
            given.source, given.output, tokenizer=given.tokenizer, vocabulary=given.vocab
        ),
    ).add_mutually_exclusive_group()
    meaning.add_argument("--tokenizer", metavar="FILE", help="the ids are this tokenizer's")
    meaning.add_argument("--vocab", metavar="FILE.json", help="nanochat-jax's map of characters")
    return run_command(parser, arguments)
