"""ncc's tokenizer file, and nanochat's pickled tiktoken.Encoding."""

import base64
import json
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._files import read_json, require, staged
from .._programs import Error, StrPath

PATTERN = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,2}| ?[^\s\p{L}\p{N}]++[\r\n]*"
    r"|\s*[\r\n]|\s+(?!\S)|\s+"
)
SPECIAL_TOKENS = ["<|bos|>"] + [
    f"<|{part}_{edge}|>"
    for part in ("user", "assistant", "python", "output")
    for edge in ("start", "end")
]
MAX_PICKLE_BYTES = 1 << 28


@dataclass(frozen=True)
class Tokenizer:
    """`pieces` are the bytes of each ordinary id. The special tokens follow, except for bytes."""

    kind: str = "bytes"
    pieces: tuple[bytes, ...] = ()

    @property
    def size(self) -> int:
        return 256 if self.kind == "bytes" else len(self.pieces) + len(SPECIAL_TOKENS)

    @staticmethod
    def read(path: StrPath) -> "Tokenizer":
        """Reads ncc's file, or nanochat's if the name ends in .pkl."""
        if Path(path).suffix == ".pkl":
            return _read_pickle(Path(path))
        file = read_json(path)
        if file.get("format") != "ncc-tokenizer" or file.get("version") != 1:
            raise Error(f"{path} is not an ncc tokenizer of version 1")
        if file.get("kind") == "bytes":
            return Tokenizer()
        try:
            pieces = tuple(base64.b64decode(token, validate=True) for token in file["tokens"])
            return Tokenizer(file["kind"], pieces)
        except (KeyError, TypeError, ValueError):
            raise Error(f'{path} needs a "kind", and a list of "tokens" in base64') from None

    def serialize(self) -> bytes:
        file: dict[str, Any] = {"format": "ncc-tokenizer", "version": 1, "kind": self.kind}
        if self.kind != "bytes":
            file["tokens"] = [base64.b64encode(piece).decode() for piece in self.pieces]
        return json.dumps(file, separators=(",", ":")).encode() + b"\n"

    def pickled(self) -> bytes:
        """As nanochat's tokenizer.pkl."""
        if self.kind != "bpe":
            raise Error(f"nanochat takes only a BPE tokenizer, and this one is of {self.kind}")
        encoding = require("tiktoken", "Writing tokenizer.pkl").Encoding(
            "ncc",
            pat_str=PATTERN,
            mergeable_ranks={piece: rank for rank, piece in enumerate(self.pieces)},
            special_tokens=_special_ids(len(self.pieces)),
        )
        return pickle.dumps(encoding)


def _special_ids(first: int) -> dict[str, int]:
    return {name: first + index for index, name in enumerate(SPECIAL_TOKENS)}


class _Encoding:
    """Stands in for tiktoken's class, which on loading may fetch an encoding by its name."""

    state: object = None

    def __setstate__(self, state: object) -> None:
        self.state = state


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) != ("tiktoken.core", "Encoding"):
            raise pickle.UnpicklingError(f"it would run {module}.{name}, which is not allowed")
        return _Encoding


def _read_pickle(path: Path) -> Tokenizer:
    if path.stat().st_size > MAX_PICKLE_BYTES:
        raise Error(f"{path} is larger than {MAX_PICKLE_BYTES >> 20} MB")
    with path.open("rb") as file:
        try:
            encoding = _RestrictedUnpickler(file).load()
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise Error(f"{path} is not a pickled tiktoken.Encoding: {error}") from None
    state = encoding.state if isinstance(encoding, _Encoding) else None
    if not isinstance(state, dict) or not isinstance(ranks := state.get("mergeable_ranks"), dict):
        raise Error(f"{path} holds no tiktoken.Encoding with ranks of its own")
    if state.get("pat_str") != PATTERN:
        raise Error(f"{path} splits text by another pattern than nanochat's, so ids would differ")
    if not all(isinstance(piece, bytes) and type(rank) is int for piece, rank in ranks.items()):
        raise Error(f"{path}: the ranks must map byte strings to numbers")
    if sorted(ranks.values()) != list(range(len(ranks))):
        raise Error(f"{path}: the ranks must run from 0 with no gap or repeat")
    if missing := [byte for byte in range(256) if bytes([byte]) not in ranks]:
        raise Error(f"{path}: the byte {missing[0]} is not a token")
    if state.get("special_tokens") != _special_ids(len(ranks)):
        raise Error(f"{path}: the last ids must be nanochat's nine special tokens, in its order")
    return Tokenizer("bpe", tuple(sorted(ranks, key=ranks.__getitem__)))


def import_tokenizer(source: StrPath, output: StrPath) -> None:
    """Turns nanochat's tokenizer.pkl, or the folder that holds it, into ncc's file."""
    source = Path(source)
    tokenizer = _read_pickle(source / "tokenizer.pkl" if source.is_dir() else source)
    with staged(output) as file:
        file.write_bytes(tokenizer.serialize())


def export_tokenizer(source: StrPath, output: StrPath) -> None:
    """Turns ncc's BPE tokenizer into nanochat's tokenizer.pkl."""
    pickled = Tokenizer.read(source).pickled()
    with staged(output) as file:
        file.write_bytes(pickled)
