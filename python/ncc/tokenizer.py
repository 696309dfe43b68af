"""Text to token ids and back, by the tokenizer that ncc's commands use."""

import array
import operator
import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from ctypes import byref, c_char_p, c_size_t, c_void_p
from pathlib import Path
from typing import SupportsIndex

from ._harness import call, library
from ._programs import Error, StrPath

# The longest text that the libraries behind the tokenizer can index, with room for it to grow.
_MAX_BYTES = 1 << 28
_ROLES = ("system", "user", "assistant")


def _bytes_of(text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"encode takes one str, not {type(text).__name__}")
    data = text.encode(errors="surrogateescape")
    if len(data) > _MAX_BYTES:
        raise Error("a text may have at most 256 MiB; `ncc tokenizer encode` takes any size")
    return data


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
        facts = iter(
            array.array("I", call("tokenizer_open", os.fsencode(path), byref(self._handle)))
        )
        weakref.finalize(self, library().ncc_tokenizer_close, self._handle).atexit = False
        self.vocab_size, self._adds_by_default = next(facts), bool(next(facts))
        self._prefix, self._suffix, self.end_ids, self._bos = (
            [next(facts) for _ in range(next(facts))] for _ in range(4)
        )

    def __reduce__(self) -> tuple[type["Tokenizer"], tuple[Path]]:
        return type(self), (self._path,)

    def encode(self, text: str, add_special_tokens: bool | None = None) -> list[int]:
        """The ids of a text.

        `add_special_tokens` adds those that `ncc sample` puts around a prompt, such as a BOS. By
        default a Hugging Face file adds them, as `tokenizers` does, and any other does not.
        """
        data = _bytes_of(text)
        ids = array.array("I", call("tokenizer_encode", self._handle, data, len(data))).tolist()
        adds = self._adds_by_default if add_special_tokens is None else add_special_tokens
        return [*self._prefix, *ids, *self._suffix] if adds else ids

    def encode_chat(self, messages: Sequence[Mapping[str, str]]) -> list[int]:
        """The ids of a chat up to the start of the assistant's next turn, as `ncc serve` has them.

        A message has a `role`, which is system, user or assistant, and a `content`.
        """
        if not messages or any(
            each.get("role") not in _ROLES or not isinstance(each.get("content"), str)
            for each in messages
        ):
            raise Error("a chat is messages with a content and the role system, user or assistant")
        roles = bytes(_ROLES.index(each["role"]) for each in messages)
        texts = [_bytes_of(each["content"]) for each in messages]
        count = len(texts)
        contents, sizes = (c_char_p * count)(*texts), (c_size_t * count)(*map(len, texts))
        ids = call("tokenizer_encode_chat", self._handle, roles, contents, sizes, count)
        return array.array("I", ids).tolist()

    def byte_lengths(self) -> list[int]:
        """The bytes of text that each id stands for, which is 0 for a special token."""
        return array.array("I", call("tokenizer_byte_lengths", self._handle)).tolist()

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
        text = call("tokenizer_decode", self._handle, data, len(kept), bool(skip_special_tokens))
        return text.decode(errors="replace")
