"""Generates and scores with the engine of `ncc sample`, on the weights of a model in use."""

import argparse
import array
import ctypes
import dataclasses
import itertools
import numbers
import os
import struct
import sys
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from ctypes import byref, c_char_p, c_double, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, SupportsIndex

from ._cache import model_file
from ._harness import call, library
from ._programs import Error, StrPath, run_compiler
from ._runtime import Array
from .tokenizer import Tokenizer

Ids = Iterable[SupportsIndex]
Weights = dict[str, Array]

#: The sequences that decode together.
_BATCH = 64
#: Event of harness/capi/DecoderApi.cpp: the stream, the id, its log-probability, the kind, and
#: whether it is greedy.
_EVENT = struct.Struct("QIfB?0Q")
_Event = tuple[int, int, float, int, bool]
_TOKEN, _FORCED_TOKEN, _END_TOKEN, _DONE = range(4)


@dataclasses.dataclass
class Sample:
    """One continuation of a prompt."""

    __module__ = "ncc"

    #: The new ids, without the one that ended them.
    tokens: list[int]
    #: Of each, at temperature 1 and among all tokens.
    logprobs: list[float]
    #: Of each, whether the calculator wrote it.
    forced: list[bool]
    #: The end id that the model drew, or None if it was cut off.
    end: int | None


@dataclasses.dataclass
class Score:
    """What the model thinks of the scored tokens of one sequence."""

    __module__ = "ncc"

    logprobs: list[float]
    #: Of each, whether it was the likeliest, and the first among equals.
    greedy: list[bool]


@dataclasses.dataclass
class Sampling:
    max_tokens: int
    temperature: float
    top_k: int | None
    top_p: float | None
    seed: int


class _Weight(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("data", c_void_p), ("bytes", c_size_t)]


class _Request(ctypes.Structure):
    _fields_ = [
        ("max_tokens", c_int64),
        ("scores_from", c_int64),
        ("temperature", c_double),
        ("top_k", c_int64),
        ("top_p", c_double),
        ("seed", c_uint64),
        ("stream", c_uint64),
    ]


def options_for_decoder(options: Sequence[str]) -> list[str]:
    """Those of a model's compile options that its decoder needs, and that its source lacks."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in ("--rules", "--load-pass-plugin"):
        parser.add_argument(name, dest=name, action="append", default=[], type=os.path.abspath)
    for name in ("--arch", "--disable", "--plugin-pass"):
        parser.add_argument(name, dest=name, action="append", default=[])
    found, others = parser.parse_known_args([os.fspath(each) for each in options])
    kept = [f"{name}={value}" for name, values in vars(found).items() for value in values]
    return kept + ["--no-cache"] * ("--no-cache" in others)


def _integer(name: str, value: Any, low: int, high: int = (1 << 63) - 1) -> int:
    if not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        bounds = f"from {low} to {high}" if high < 1 << 62 else f"of at least {low}"
        raise Error(f"{name} must be an integer {bounds}, not {value!r}")
    return int(value)


def _number(name: str, value: Any, high: int) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= high:
        raise Error(f"{name} must be a number from 0 to {high}, not {value!r}")
    return float(value)


def _ids_of(name: str, ids: Any) -> "array.array[int]":
    try:
        # An array would take bytes as its own memory.
        return array.array("I", ids.tolist() if hasattr(ids, "tolist") else list(ids))
    except (TypeError, OverflowError):
        raise Error(f"{name} must be a list of token ids, not {ids!r:.60}") from None


def _close(handle: c_void_p, process: int) -> None:
    # A forked child lacks the threads that closing would wait for.
    if process == os.getpid():
        library().ncc_decoder_close(handle)


class Decoder:
    """The compiled decoder of one model. It keeps no weights and no pages between calls."""

    def __init__(self, source: str, options: list[str], threads: int | None) -> None:
        self._handle = c_void_p()
        self._calls = 0
        self._tokenizer: tuple[tuple[StrPath, int], Tokenizer] | None = None
        key = None if "--no-cache" in options else source
        with (
            model_file(key, lambda: source) as model,
            tempfile.TemporaryDirectory(prefix="ncc-") as scratch,
        ):
            path = Path(scratch, "decoder.ncx")
            run_compiler(["compile", model, f"--decoder={_BATCH}", "-o", path, *options])
            facts = call(
                "decoder_open", os.fsencode(path), threads or 0, _BATCH, byref(self._handle)
            )
        weakref.finalize(self, _close, self._handle, os.getpid()).atexit = False
        self.context, is_cached = array.array("q", facts)
        if not is_cached:
            print("ncc: warning: without a cache, each token runs all of forward", file=sys.stderr)

    def generate(
        self,
        weights: Weights,
        prompts: Iterable[Ids],
        sampling: Sampling,
        *,
        samples: int,
        tokenizer: StrPath | None,
        end_ids: Ids | None,
        calculator: bool,
    ) -> list[Sample]:
        settings = {
            "max_tokens": _integer("max_tokens", sampling.max_tokens, 0),
            "temperature": _number("temperature", sampling.temperature, 100),
            "top_k": _integer("top_k", sampling.top_k or 0, 0),
            "top_p": 1 if sampling.top_p is None else _number("top_p", sampling.top_p, 1),
            "seed": _integer("seed", sampling.seed, -(1 << 63), (1 << 64) - 1),
        }
        count = _integer("samples", samples, 1, 1 << 24)
        given = self._checked("prompt", prompts, self.context)
        self._begin(weights, self._open(tokenizer), end_ids, calculator)
        requests = (
            (given[stream // count], _Request(stream=stream, **settings))
            for stream in range(len(given) * count)
        )
        made = {}
        for stream, events in self._run(requests):
            end = events.pop()[1] if events and events[-1][3] == _END_TOKEN else None
            forced = [each[3] == _FORCED_TOKEN for each in events]
            tokens, logprobs = [each[1] for each in events], [each[2] for each in events]
            made[stream] = Sample(tokens, logprobs, forced, end)
        return [made[stream] for stream in range(len(made))]

    def score(
        self,
        weights: Weights,
        sequences: Iterable[Ids],
        start: int | Iterable[int],
        progress: Callable[[int], object] | None,
    ) -> list[Score]:
        given = self._checked("sequence", sequences, self.context + 1)
        starts = list(start) if isinstance(start, Iterable) else [start] * len(given)
        if len(starts) != len(given):
            raise Error(f"there are {len(given)} sequences, but {len(starts)} starts")
        for index, ids in enumerate(given):
            starts[index] = _integer(f"the start of sequence {index}", starts[index], 1, len(ids))
        self._begin(weights)
        # In this order, a shared prefix is needed again while it is still in the cache.
        requests = (
            (given[index], _Request(scores_from=starts[index], stream=index))
            for index in sorted(range(len(given)), key=given.__getitem__)
        )
        scores = {}
        for index, events in self._run(requests):
            scores[index] = Score([each[2] for each in events], [each[4] for each in events])
            if progress:
                progress(1)
        return [scores[index] for index in range(len(given))]

    def _checked(self, noun: str, lists: Iterable[Ids], most: int) -> list["array.array[int]"]:
        given = [_ids_of(f"each {noun}", ids) for ids in lists]
        for index, ids in enumerate(given):
            if not ids:
                raise Error(f"{noun} {index} has no token")
            if len(ids) > most:
                raise Error(
                    f"context full: {noun} {index} has {len(ids)} tokens, "
                    f"but the model holds {self.context}"
                )
        return given

    def _open(self, path: StrPath | None) -> Tokenizer | None:
        """Reads a file again only once it has changed."""
        if path is None:
            return None
        try:
            version = (path, os.stat(path).st_mtime_ns)
        except OSError as error:
            raise Error(f"cannot read the model's tokenizer, {path}: {error.strerror}") from None
        if not self._tokenizer or self._tokenizer[0] != version:
            self._tokenizer = version, Tokenizer(path)
        return self._tokenizer[1]

    def _begin(
        self,
        weights: Weights,
        tokenizer: Tokenizer | None = None,
        end_ids: Ids | None = None,
        calculator: bool = False,
    ) -> None:
        """Nothing tells of a write through a live view, so each call takes the weights anew."""
        lent = (_Weight * len(weights))()
        for index, (name, each) in enumerate(weights.items()):
            lent[index] = _Weight(os.fsencode(name), each.ctypes.data, each.nbytes)
        self._calls += 1
        ends = [] if end_ids is None else _ids_of("end_ids", end_ids)
        call(
            "decoder_begin",
            self._handle,
            lent,
            len(lent),
            tokenizer._handle if tokenizer else None,
            None if end_ids is None else (c_uint32 * len(ends))(*ends),
            len(ends),
            calculator,
        )

    def _run(
        self, requests: Iterator[tuple["array.array[int]", _Request]]
    ) -> Iterator[tuple[int, list[_Event]]]:
        """The stream and the tokens of each request, as it ends."""
        tokens: defaultdict[int, list[_Event]] = defaultdict(list)
        unfinished, own = 0, self._calls
        while True:
            if self._calls != own:
                raise Error("progress may not generate or score with the same model")
            for ids, request in itertools.islice(requests, 2 * _BATCH - unfinished):
                call("decoder_add", self._handle, *ids.buffer_info(), byref(request))
                unfinished += 1
            if not unfinished:
                return
            for event in _EVENT.iter_unpack(call("decoder_run", self._handle)):
                if event[3] == _DONE:
                    unfinished -= 1
                    yield event[0], tokens.pop(event[0], [])
                else:
                    tokens[event[0]].append(event)
