"""nanochat's Parquet shards and nanochat-jax's HDF5 tokens, in memory that does not grow."""

import hashlib
import json
import struct
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._files import read_json, require, staged
from .._programs import Error, StrPath, run_compiler
from .._runtime import Array
from .tokenizers import Tokenizer

CHUNK_TOKENS = 1 << 22
CHUNK_DOCUMENTS = 1024
CHAT_COLUMNS = ("messages", "conversations", "conversation")


def write_json_lines(shard: Path, output: Path) -> None:
    arrow = require("pyarrow", "Reading Parquet")
    parquet = require("pyarrow.parquet", "Reading Parquet")
    documents = skipped = 0
    try:
        with parquet.ParquetFile(shard) as table, output.open("w", encoding="utf-8") as file:
            names = table.schema_arrow.names
            contents = [name for name in ("text", *CHAT_COLUMNS) if name in names]
            if not contents:
                raise Error(f"{shard} has no column 'text' or 'messages', only {names}")
            columns = contents + (["system"] if "system" in names else [])
            for batch in table.iter_batches(CHUNK_DOCUMENTS, columns=columns):
                for row in batch.to_pylist():
                    if not isinstance(row.get("text"), str | None):
                        kind = batch.schema.field("text").type
                        raise Error(f"{shard}: 'text' holds {kind}, not strings")
                    if any(row[name] for name in contents):
                        documents += 1
                        # A message may have further fields, such as its time.
                        file.write(json.dumps(row, ensure_ascii=False, default=str) + "\n")
                    else:
                        skipped += 1
    except (arrow.ArrowException, UnicodeDecodeError) as error:
        raise Error(f"cannot read {shard} as Parquet: {error}") from None
    if not documents:
        raise Error(f"{shard} holds no text")
    if skipped:
        print(f"note: {shard}: skipped rows with no text: {skipped:,}", file=sys.stderr)


def _list_shards(sources: Sequence[StrPath]) -> list[Path]:
    shards = []
    for source in map(Path, sources):
        found = sorted(source.glob("*.parquet")) if source.is_dir() else [source]
        if not found or not source.exists():
            raise Error(f"there is no Parquet file at {source}")
        shards += found
    shards.sort(key=lambda shard: shard.name)
    if len({shard.stem for shard in shards}) < len(shards):
        raise Error("two shards have the same name")
    return shards


def import_parquet(
    sources: Sequence[StrPath], output: StrPath, tokenizer: StrPath | None = None
) -> None:
    """Writes each shard as JSON Lines or, with a tokenizer, as a token file.

    The last of several shards by name goes to `output`/val, and the others to `output`/train.
    """
    shards = _list_shards(sources)
    with staged(output) as stage, tempfile.TemporaryDirectory(dir=stage.parent) as scratch:
        if tokenizer and Path(tokenizer).suffix == ".pkl":
            converted = Path(scratch, "tokenizer.json")
            converted.write_bytes(Tokenizer.read(tokenizer).serialize())
            tokenizer = converted
        for number, shard in enumerate(shards, 1):
            folder = stage / ("val" if number == len(shards) > 1 else "train")
            folder.mkdir(parents=True, exist_ok=True)
            print(f"{number}/{len(shards)} {shard}", file=sys.stderr)
            if not tokenizer:
                write_json_lines(shard, folder / f"{shard.stem}.jsonl")
                continue
            text, tokens = Path(scratch, "shard.jsonl"), folder / f"{shard.stem}.tokens"
            write_json_lines(shard, text)
            run_compiler(
                ["tokenizer", "encode", "--data", text, "--tokenizer", tokenizer, "-o", tokens]
            )


def _write_token_file(path: Path, tokenizer: Tokenizer, chunks: Iterable[Array]) -> None:
    """In the layout of docs/data.md. Every id must be one of the tokenizer's."""
    width = 1 if tokenizer.kind == "bytes" else 2 if tokenizer.size <= 1 << 15 else 4
    description = tokenizer.serialize()
    description += b" " * (-len(description) % 8)
    tokens = documents = largest = 0
    # It only tells one corpus from another when a run resumes, so any hash serves.
    digest = hashlib.blake2b(digest_size=8)
    with path.open("wb") as file:
        file.write(b"\x89NCT\r\n\x1a\n" + struct.pack("<IIQ", 1, width, len(description)))
        file.write(description)
        for ids in chunks:
            stored = ids.astype(f"<u{width}").tobytes()
            file.write(stored)
            digest.update(stored)
            tokens += len(ids)
            largest = max(largest, int(ids.max(initial=0)))
            if tokenizer.kind != "bytes":
                documents += int(np.count_nonzero(ids == len(tokenizer.pieces)))
        file.write(struct.pack("<4Q", tokens, max(documents, 1), 0, largest) + digest.digest())


def _read_vocabulary(path: StrPath) -> tuple[Tokenizer, Array]:
    """ncc's tokenizer for nanochat-jax's characters, and ncc's id for each of its ids."""
    theirs = read_json(path)
    ids = list(theirs.values())
    if not all(type(each) is int for each in ids) or sorted(ids) != list(range(len(ids))):
        raise Error(f"{path} must map characters to the ids from 0 on")
    markers = ("<pad>", "<bos>", "<eos>")
    characters = sorted((theirs.keys() - markers) | {"\ufffd"})
    if odd := [each for each in characters if len(each) != 1 or "\ud800" <= each <= "\udfff"]:
        raise Error(f"{path}: {odd[0]!r} is not one character")
    ours = {character: index for index, character in enumerate(characters)}
    # nanochat-jax writes <pad> for a character that it does not know.
    ours |= {"<pad>": ours["\ufffd"], "<bos>": len(characters), "<eos>": len(characters)}
    table = np.array([ours[name] for name in sorted(theirs, key=theirs.__getitem__)])
    return Tokenizer("chars", tuple(each.encode() for each in characters)), table


def _read_ids(dataset: Any, limit: int, path: StrPath, advice: str) -> Iterator[Array]:
    rows = max(CHUNK_TOKENS // (dataset.size // len(dataset)), 1)
    for start in range(0, len(dataset), rows):
        ids = dataset[start : start + rows].ravel()
        for extreme in (int(ids.min()), int(ids.max())):
            if not 0 <= extreme < limit:
                raise Error(f"{path} holds the id {extreme}, outside 0 to {limit - 1}{advice}")
        yield ids


def _renumbered(chunks: Iterable[Array], table: Array, bos: int) -> Iterator[Array]:
    """An end of a document and the start of the next become one BOS."""
    after_bos = False
    for chunk in chunks:
        ids = table[chunk]
        is_bos = ids == bos
        yield ids[~(is_bos & np.append(after_bos, is_bos[:-1]))]
        after_bos = is_bos[-1]


def import_hdf5(
    source: StrPath,
    output: StrPath,
    *,
    tokenizer: StrPath | None = None,
    vocabulary: StrPath | None = None,
) -> None:
    """Turns the dataset `tokens` into a token file.

    Its ids are those of an ncc `tokenizer`, of nanochat-jax's `vocabulary` of characters, or bytes.
    """
    if tokenizer and vocabulary:
        raise Error("give a tokenizer or a vocabulary, not both")
    h5py = require("h5py", "Reading HDF5")
    if not h5py.is_hdf5(source):
        raise Error(
            f"{source} is not an HDF5 file" if Path(source).exists() else f"there is no {source}"
        )
    with h5py.File(source, "r") as file, staged(output) as stage:
        dataset = file.get("tokens")
        if not isinstance(dataset, h5py.Dataset):
            raise Error(f"{source} has no dataset 'tokens', only {list(file)}")
        if dataset.dtype.kind not in "iu" or not dataset.shape or not dataset.size:
            raise Error(f"{source}: 'tokens' must hold integers, and at least one")
        if vocabulary:
            ours, table = _read_vocabulary(vocabulary)
            chunks = _renumbered(
                _read_ids(dataset, len(table), source, ""), table, len(ours.pieces)
            )
        else:
            ours = Tokenizer.read(tokenizer) if tokenizer else Tokenizer()
            advice = "" if tokenizer else "; say what the ids mean with --tokenizer or --vocab"
            chunks = _read_ids(dataset, ours.size, source, advice)
        _write_token_file(stage, ours, chunks)
