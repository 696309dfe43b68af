"""Text to token ids and back, by the tokenizer that ncc's commands use."""

import array
import ctypes
import functools
import operator
import os
import weakref
from collections.abc import Iterable
from ctypes import POINTER, byref, c_bool, c_char_p, c_size_t, c_void_p
from pathlib import Path
from typing import Any, SupportsIndex

from ._programs import Error, StrPath, find

_Take = ctypes.CFUNCTYPE(None, c_void_p, c_size_t)
# The longest text that the libraries behind the tokenizer can index, with room for it to grow.
_MAX_BYTES = 1 << 28


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(find("lib/libncc-tokenizer.so")))
    except OSError as error:
        raise Error(f"cannot load the tokenizer's library: {error}") from None
    signatures: dict[str, tuple[Any, ...]] = {
        "open": (c_bool, c_char_p, POINTER(c_void_p), _Take),
        "close": (None, c_void_p),
        "encode": (c_bool, c_void_p, c_char_p, c_size_t, _Take),
        "decode": (c_bool, c_void_p, c_char_p, c_size_t, c_bool, _Take),
    }
    for name, (result, *arguments) in signatures.items():
        function = getattr(library, f"ncc_tokenizer_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def _call(name: str, *arguments: object) -> bytes:
    given: list[bytes] = []
    take = _Take(lambda data, size: given.append(ctypes.string_at(data, size)))
    if not getattr(_library(), f"ncc_tokenizer_{name}")(*arguments, take):
        raise Error(given[0].decode(errors="replace"))
    return given[0]


class Tokenizer:
    """Reads ncc's tokenizer file, tiktoken's ranks or Hugging Face's tokenizer.json.

    `path` may also be the folder that holds a tokenizer.json. Threads may share one.
    """

    __module__ = "ncc"

    #: One more than the largest id.
    vocab_size: int
    #: The ids that end generation.
    end_ids: list[int]

    def __init__(self, path: StrPath) -> None:
        self._path = Path(path).absolute()
        self._handle = c_void_p()
        facts = iter(array.array("I", _call("open", os.fsencode(path), byref(self._handle))))
        weakref.finalize(self, _library().ncc_tokenizer_close, self._handle).atexit = False
        self.vocab_size, self._adds_by_default = next(facts), bool(next(facts))
        self._prefix, self._suffix, self.end_ids = (
            [next(facts) for _ in range(next(facts))] for _ in range(3)
        )

    def __reduce__(self) -> tuple[type["Tokenizer"], tuple[Path]]:
        return type(self), (self._path,)

    def encode(self, text: str, add_special_tokens: bool | None = None) -> list[int]:
        """The ids of a text.

        `add_special_tokens` adds those that `ncc sample` puts around a prompt, such as a BOS. By
        default a Hugging Face file adds them, as `tokenizers` does, and any other does not.
        """
        if not isinstance(text, str):
            raise TypeError(f"encode takes one str, not {type(text).__name__}")
        data = text.encode(errors="surrogateescape")
        if len(data) > _MAX_BYTES:
            raise Error("a text may have at most 256 MiB; `ncc tokenizer encode` takes any size")
        ids = array.array("I", _call("encode", self._handle, data, len(data))).tolist()
        adds = self._adds_by_default if add_special_tokens is None else add_special_tokens
        return [*self._prefix, *ids, *self._suffix] if adds else ids

    def decode(self, ids: Iterable[SupportsIndex], skip_special_tokens: bool | None = None) -> str:
        """The text of these ids, with U+FFFD for bytes that belong to no character.

        By default this undoes `encode`: what that adds at the ends is dropped, and any other
        special token is spelled out. `skip_special_tokens` drops all of them, or none.
        """
        kept = [operator.index(each) for each in ids]
        if wrong := [each for each in kept if not 0 <= each < 1 << 32]:
            raise Error(f"{wrong[0]} is not a token id")
        if skip_special_tokens is None and self._adds_by_default:
            if kept[: len(self._prefix)] == self._prefix:
                del kept[: len(self._prefix)]
            if self._suffix and kept[-len(self._suffix) :] == self._suffix:
                del kept[-len(self._suffix) :]
        data = array.array("I", kept).tobytes()
        text = _call("decode", self._handle, data, len(kept), bool(skip_special_tokens))
        return text.decode(errors="replace")
