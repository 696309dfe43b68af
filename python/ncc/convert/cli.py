"""ncc-convert: the command line."""

import argparse
from collections.abc import Callable, Sequence

from .._programs import run_command
from .checkpoints import export_checkpoint, import_checkpoint
from .data import import_hdf5, import_parquet
from .tokenizers import export_tokenizer, import_tokenizer


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "ncc-convert", description="Converts the files of nanochat and nanochat-jax."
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

    add(
        "import",
        "nanochat's model_NNNNNN.pt, or the newest in a folder, to an ncc checkpoint",
        "MODEL.pt",
        "DIR",
        lambda given: import_checkpoint(given.source, given.output, given.tokenizer),
    ).add_argument(
        "--tokenizer", metavar="FILE", help="by default the tokenizer.pkl near the model"
    )
    add(
        "export",
        "an ncc checkpoint of the nanochat family to nanochat's files",
        "CHECKPOINT",
        "DIR",
        lambda given: export_checkpoint(given.source, given.output),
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
