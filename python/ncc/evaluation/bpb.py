"""Bits per byte over the rows of nanochat's packer, in which every document starts at its BOS."""

import bisect
import contextlib
import io
import itertools
import math
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._programs import Error, StrPath, run_compiler
from .._runtime import Array
from ..convert.data import write_json_lines
from ..model import Model
from ..tokenizer import Tokenizer

#: The most that nanochat scores by default.
MOST_TOKENS = 40 << 19
# nanochat keeps this many documents waiting, and tops them up by whole batches.
_WAITING, _BATCH = 1000, 128
_ROWS_AT_ONCE = 256
_MAGIC, _TRAILER, _STARTS_DOCUMENT = b"\x89NCT\r\n\x1a\n", "<5Q", 1 << 30


def have_same_tokens(one: Tokenizer, other: Tokenizer) -> bool:
    first, second = (
        (each.byte_lengths(), each.decode(range(each.vocab_size), False)) for each in (one, other)
    )
    return first == second


def _encode(file: Path, tokenizer: Tokenizer, separator: str | None, scratch: Path) -> Path:
    """The file as a token file."""
    if file.is_file():
        with file.open("rb") as stream:
            if stream.read(len(_MAGIC)) == _MAGIC:
                return file
    text, tokens = file.absolute(), scratch / "text.tokens"
    if file.suffix == ".parquet":
        write_json_lines(file, text := scratch / "text.jsonl")
    options = [] if separator is None else ["--separator", separator]
    options += ["--tokenizer", str(tokenizer._path), "-o", str(tokens)]
    with contextlib.redirect_stderr(io.StringIO()) as notes:
        run_compiler(["tokenizer", "encode", "--data", text, *options])
    sys.stderr.write(notes.getvalue().replace(str(tokens), str(file)))
    return tokens


def _split_token_file(path: Path, tokenizer: Tokenizer, scratch: Path) -> list[Array]:
    """docs/data.md has the layout."""
    data = path.read_bytes()
    try:
        version, width, described = struct.unpack_from("<IIQ", data, len(_MAGIC))
        count, _, uncounted, _, _ = struct.unpack(_TRAILER, data[-struct.calcsize(_TRAILER) :])
        ids = np.frombuffer(data[24 + described : -struct.calcsize(_TRAILER)], f"<u{width}")
    except (struct.error, ValueError, TypeError):
        count, ids = -1, np.empty(0)
    if len(ids) != count or version not in (1, 2):
        raise Error(f"{path}: the token file is cut off, damaged or of a later version")
    (scratch / "tokenizer.json").write_bytes(data[24 : 24 + described])
    if not have_same_tokens(Tokenizer(scratch), tokenizer):
        raise Error(f"{path} was made with another tokenizer than the model's")
    if uncounted:
        raise Error("nanochat's packer would cut chats; `ncc eval` measures the loss on those")
    if not tokenizer._bos:
        raise Error("nanochat's rows start at a BOS, which this tokenizer lacks; use `ncc eval`")
    starts = ids == tokenizer._bos[0] if version == 1 else ids & _STARTS_DOCUMENT
    ids = ids if version == 1 else ids & (_STARTS_DOCUMENT - 1)
    if ids.max(initial=0) >= tokenizer.vocab_size:
        raise Error(f"{path}: the token file has the id {ids.max()}, which its tokenizer lacks")
    documents = np.split(ids, np.flatnonzero(starts[1:]) + 1)
    if version == 1:
        return documents
    # A Hugging Face model's documents have an end of text and perhaps no BOS, unlike nanochat's.
    ends, skipped = {*tokenizer.end_ids, *tokenizer._suffix}, len(tokenizer._prefix)
    texts = [each[skipped : -1 if each[-1] in ends else None] for each in documents if len(each)]
    return [np.insert(each, 0, tokenizer._bos) for each in texts]


def read_documents(
    paths: Sequence[StrPath], tokenizer: Tokenizer, separator: str | None = None
) -> list[Array]:
    """The ids of each document in Parquet shards, or in any files that `ncc train` reads."""
    documents: list[Array] = []
    for path in paths:
        with tempfile.TemporaryDirectory(prefix="ncc-") as scratch:
            tokens = _encode(Path(path), tokenizer, separator, Path(scratch))
            documents += filter(len, _split_token_file(tokens, tokenizer, Path(scratch)))
    if not documents:
        raise Error("the files hold no document")
    return documents


def packed_rows(documents: Sequence[Array], size: int) -> Iterator[Array]:
    """Without end. A row takes the longest documents that fit, then the start of the shortest."""
    batches = itertools.cycle(range(0, len(documents), _BATCH))
    # By length, and among equals in the order of their arrival.
    waiting: list[Array] = []
    while True:
        parts, room = [], size
        while room:
            while len(waiting) < _WAITING:
                first = next(batches)
                for document in documents[first : first + _BATCH]:
                    bisect.insort(waiting, document, key=len)
            longest = waiting[max(bisect.bisect(waiting, room, key=len) - 1, 0)]
            parts.append(waiting.pop(bisect.bisect_left(waiting, len(longest), key=len))[:room])
            room -= len(parts[-1])
        yield np.concatenate(parts)


def count_rows(documents: Sequence[Array], length: int, tokens: int | None) -> int:
    """Refuses documents of which the packer would keep next to nothing."""
    total = sum(map(len, documents))
    if total > (length + 1) * (64 * len(documents) if len(documents) > 1 else 1):
        raise Error(
            f"the documents have {total // len(documents):,} tokens on average, and nanochat's "
            f"packer keeps at most {length + 1} of each; split them with --separator, or use "
            "`ncc eval`"
        )
    if tokens is not None and tokens < length:
        raise Error(f"{tokens} tokens are less than one row of {length}")
    return max((tokens or min(total, MOST_TOKENS)) // length, 1)


def bits_per_byte(
    model: Model,
    tokenizer: Tokenizer,
    documents: Sequence[Array],
    *,
    length: int,
    tokens: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> dict[str, Any]:
    """`bpb` over rows of `length` targets, with `bpb_tokens` and `bpb_bytes` for how much that was.

    `tokens` is by default as many as the documents have, up to nanochat's 40 * 2^19. `progress` is
    told how many more rows are done.
    """
    count = count_rows(documents, length, tokens)
    rows = itertools.islice(packed_rows(documents, length + 1), count)
    byte_lengths = np.array(tokenizer.byte_lengths())
    nats, size = 0.0, 0
    while batch := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        logprobs = np.array([each.logprobs for each in model.score(batch, 1, progress)])
        sizes = byte_lengths[np.stack(batch)[:, 1:]]
        nats -= float(logprobs[sizes > 0].sum())
        size += int(sizes.sum())
    if not size:
        raise Error("the documents hold no text")
    if not math.isfinite(nats):
        raise Error("the model's logits are not finite")
    return {"bpb": nats / math.log(2) / size, "bpb_tokens": count * length, "bpb_bytes": size}
