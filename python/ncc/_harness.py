"""The native library that tokenizes and generates. Every call releases the GIL."""

import ctypes
import functools
from ctypes import POINTER, c_bool, c_char_p, c_int64, c_size_t, c_void_p
from typing import Any

from ._programs import Error, find


class _Answer(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("bytes", c_size_t)]


@functools.cache
def library() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(str(find("lib/libncc-harness.so")))
    except OSError as error:
        raise Error(f"cannot load the library that tokenizes and generates: {error}") from None
    items = (c_void_p, c_size_t)
    signatures: dict[str, tuple[Any, ...]] = {
        "tokenizer_open": (c_char_p, POINTER(c_void_p)),
        "tokenizer_encode": (c_void_p, *items),
        "tokenizer_encode_chat": (c_void_p, c_void_p, c_void_p, *items),
        "tokenizer_byte_lengths": (c_void_p,),
        "tokenizer_decode": (c_void_p, *items, c_bool),
        "decoder_open": (c_char_p, c_int64, c_int64, POINTER(c_void_p)),
        "decoder_begin": (c_void_p, *items, c_void_p, *items, c_bool),
        "decoder_add": (c_void_p, *items, c_void_p),
        "decoder_run": (c_void_p,),
    }
    for name, arguments in signatures.items():
        function = getattr(loaded, f"ncc_{name}")
        function.restype, function.argtypes = c_bool, (*arguments, POINTER(_Answer))
    for function in (loaded.ncc_tokenizer_close, loaded.ncc_decoder_close):
        function.restype, function.argtypes = None, (c_void_p,)
    return loaded


def call(name: str, *arguments: object) -> bytes:
    """The function's result, or its message as an Error."""
    answer = _Answer()
    succeeded = getattr(library(), f"ncc_{name}")(*arguments, answer)
    given = ctypes.string_at(answer.data, answer.bytes)
    if not succeeded:
        raise Error(given.decode(errors="replace"))
    return given
