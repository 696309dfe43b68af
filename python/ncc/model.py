"""A compiled model and the tensors that it keeps between calls."""

import contextlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from . import checkpoint
from ._files import read_json, refuse_to_overwrite
from ._programs import Error, StrPath, run_compiler, set_options
from ._runtime import Array, Entry, Handle, Match, Role
from .generation import Decoder, Ids, Sample, Sampling, Score, Weights, options_for_decoder


class Tensors(Mapping[str, Array]):
    """The tensors of one role. Assigning copies in, and on the CPU reading gives a live view."""

    def __init__(self, entries: Iterable[Entry], role: Role) -> None:
        self._role = role
        self._takers: dict[str, Entry] = {}
        # Reading a tensor prepares its entry, so the one with the fewest arguments serves.
        for entry in sorted(entries, key=lambda entry: len(entry.arguments)):
            for name, info in entry.arguments.items():
                if info.role == role:
                    self._takers.setdefault(name, entry)

    def __getitem__(self, name: str) -> Array:
        return self._takers[name]._get(name)

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self:
            raise Error(f"the model has no {self._role} '{name}'")
        self._takers[name]._set(name, value)

    def __contains__(self, name: object) -> bool:
        return name in self._takers

    def __iter__(self) -> Iterator[str]:
        return iter(self._takers)

    def __len__(self) -> int:
        return len(self._takers)

    def __repr__(self) -> str:
        return f"<ncc.Tensors {list(self)}>"


class Model:
    """Each entry is also an attribute: `model.train_step(tokens=x, targets=y)["loss"]`."""

    def __init__(self, handle: Handle, threads: int | None = None) -> None:
        self._handle = handle
        self._threads = threads
        self.target = handle.text("target")
        self.config: dict[str, Any] = json.loads(handle.text("config"))
        self.entries = {entry.name: entry for entry in handle.entries()}
        self.parameters = Tensors(self.entries.values(), "parameter")
        self.state = Tensors(self.entries.values(), "state")
        self.hyperparameters = Tensors(self.entries.values(), "hyperparameter")
        #: The tokenizer file that `save` copies. Without one, tokens are bytes.
        self.tokenizer: Path | None = None
        #: What `save` keeps under `source/`, by file name: an imported model's original config.
        self.source_files: dict[str, bytes] = {}
        self._restored_tokenizer: Path | None = None
        # A .ncx may hold edits, so only its config says what it is.
        self._match = Match.CONFIG
        self._decoder_options: list[str] = []
        self._decoder: Decoder | None = None

    def __getattr__(self, name: str) -> Entry:
        entries: dict[str, Entry] = vars(self).get("entries", {})
        if name not in entries:
            raise AttributeError(f"the model has no entry '{name}'; it has {', '.join(entries)}")
        return entries[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.entries]

    def __repr__(self) -> str:
        return f"<ncc.Model with {', '.join(self.entries)}>"

    @property
    def source(self) -> str:
        """The text of the module that was compiled."""
        return self._handle.text("source")

    @property
    def context(self) -> int:
        """The most tokens that `generate` and `score` read in one sequence."""
        return self._open_decoder().context

    def generate(
        self,
        prompts: Iterable[Ids],
        max_tokens: int = 256,
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int = 0,
        samples: int = 1,
        end_ids: Ids | None = None,
        calculator: bool = True,
    ) -> list[Sample]:
        """Continues each prompt `samples` times, with the weights as they are now.

        The samples of the first prompt come first. One ends after `max_tokens`, when the context is
        full, or at one of `end_ids`, which are by default those of `self.tokenizer`.
        """
        with self._handle.lock:
            weights = self._weights()
            return self._open_decoder().generate(
                weights,
                prompts,
                Sampling(max_tokens, temperature, top_k, top_p, seed),
                samples=samples,
                tokenizer=self.tokenizer,
                end_ids=end_ids,
                calculator=calculator,
            )

    def score(
        self,
        sequences: Iterable[Ids],
        start: int | Iterable[int] = 1,
        progress: Callable[[int], object] | None = None,
    ) -> list[Score]:
        """Scores the tokens of each sequence from `start` on, with the weights as they are now.

        `start` is one position, or one for each sequence. `progress` is told how many more
        sequences are done.
        """
        with self._handle.lock:
            weights = self._weights()
            return self._open_decoder().score(weights, sequences, start, progress)

    def _weights(self) -> Weights:
        try:
            weights = {**self.parameters}
        except Error as error:
            raise Error(f"{error}; run init, or restore a checkpoint, first") from None
        for name in self.hyperparameters:
            # One without a value is an error only if `forward` takes it.
            with contextlib.suppress(Error):
                weights[name] = self.hyperparameters[name]
        return weights

    def _open_decoder(self) -> Decoder:
        with self._handle.lock:
            if self._decoder is None:
                options = [f"--target={self.target}", *self._decoder_options]
                if self._threads and self.target == "cpu":
                    options.append(f"--threads={self._threads}")
                self._decoder = Decoder(self.source, options, self._threads)
            return self._decoder

    def update(self, tensors: Mapping[str, Any]) -> None:
        """Copies parameters, state or hyperparameters into the runtime."""
        groups = (self.parameters, self.state, self.hyperparameters)
        homes = {name: group for group in groups for name in group}
        if unknown := [name for name in tensors if name not in homes]:
            raise Error(f"the model has no parameter, state or hyperparameter '{unknown[0]}'")
        for name, value in tensors.items():
            homes[name][name] = value

    def restore(self, path: StrPath) -> None:
        """Takes the parameters of a checkpoint, and its optimizer state and tokenizer if any.

        Refuses one that is damaged, of another architecture, or of another tokenizer than is set.
        """
        folder = checkpoint.find(path)
        saved = folder.absolute() / "tokenizer.json"
        chosen = None if self.tokenizer == self._restored_tokenizer else self.tokenizer
        if chosen and saved.exists() and read_json(chosen) != read_json(saved):
            raise Error(f"{folder} was trained with another tokenizer than {chosen}")
        with self._handle.lock:
            self._handle.restore(folder, self._match)
            for name, entry in self.parameters._takers.items():
                if name in self._handle.shared:
                    self._handle.shared.receive(
                        name, entry._read("argument", entry.arguments[name])
                    )
        self.source_files = checkpoint.read_source_files(folder) or self.source_files
        if not chosen:
            self.tokenizer = self._restored_tokenizer = saved if saved.exists() else None

    def save(self, folder: StrPath) -> None:
        """Writes a new checkpoint for `ncc.compile`, `ncc sample` or `ncc train --init-from`."""
        if not self.parameters:
            raise Error("no compiled entry takes a parameter, so there is nothing to save")
        with self._handle.lock:
            checkpoint.write(
                folder,
                self.config,
                self.parameters,
                source=self.source,
                state=self.state or None,
                tokenizer=self.tokenizer,
                source_files=self.source_files,
            )


def load(path: StrPath, *, threads: int | None = None) -> Model:
    """Opens a .ncx, without the compiler."""
    if threads is not None and not 1 <= threads < 1 << 31:
        raise Error(f"threads must be a positive number, not {threads}")
    return Model(Handle(os.fsencode(path), threads or 0), threads)


def compile(
    model: StrPath | Mapping[str, Any],
    /,
    *,
    entries: Sequence[str] = (),
    target: Literal["cpu", "cuda"] = "cpu",
    threads: int | None = None,
    output: StrPath | None = None,
    schedules: StrPath | None = None,
    options: Sequence[str] = (),
    **settings: object,
) -> Model:
    """Compiles a preset's name, a config (a dict or a .json), a .mlir, a .ncx or a checkpoint.

    `entries` limits the work to those named, `output` keeps the .ncx, `schedules` is a file that
    `ncc tune` wrote, and `options` go to the compiler as they are. Any other keyword overrides a
    config key, as `--set` does.
    """
    with tempfile.TemporaryDirectory(prefix="ncc-") as scratch:
        folder = None
        if isinstance(model, Mapping):
            source: StrPath = Path(scratch, "config.json")
            # NumPy's numbers become Python's.
            Path(source).write_text(json.dumps(dict(model), default=lambda value: value.item()))
        elif os.path.isdir(model) and not _is_preset(model, scratch):
            folder = checkpoint.find(model)
            if output:
                refuse_to_overwrite(output, folder.iterdir())
            source = folder / "model.mlir"
            if not source.exists():
                source = folder / "config.json"
        else:
            source = model
        output = os.path.abspath(output or Path(scratch, "model.ncx"))
        arguments = [
            f"--entry={name}" for name in ([entries] if isinstance(entries, str) else entries)
        ]
        if target != "cpu":
            arguments.append(f"--target={target}")
        if threads is not None and target == "cpu":
            arguments.append(f"--threads={threads}")
        if schedules is not None:
            arguments.append(f"--schedules={os.fspath(schedules)}")
        run_compiler(
            ["compile", source, "-o", output, *arguments, *set_options(settings), *options]
        )
        compiled = load(output, threads=threads)
    compiled._match = _match_for(source)
    compiled._decoder_options = options_for_decoder(options)
    if folder:
        compiled.restore(folder)
    return compiled


def _match_for(source: StrPath) -> Match:
    """As with --init-from, only a model file may take weights that were trained under other ops."""
    return {".mlir": Match.SHAPES, ".ncx": Match.CONFIG}.get(Path(source).suffix.lower(), Match.OPS)


def _is_preset(model: StrPath, empty_folder: str) -> bool:
    """As on the command line, "nano" is the preset even beside a run of that name; "./nano" is not."""
    if not isinstance(model, str) or not model.replace("-", "").isalnum():
        return False
    try:
        run_compiler(["trace", model, "--entry=init"], cwd=empty_folder)
    except Error:
        return False
    return True
