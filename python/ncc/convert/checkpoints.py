"""nanochat's model_NNNNNN.pt and meta_NNNNNN.json, to and from an ncc checkpoint."""

import json
import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import checkpoint
from .._files import read_json, require, staged
from .._programs import Error, StrPath, run_compiler
from .._runtime import Array, verify_checkpoint
from ..model import compile
from .tokenizers import SPECIAL_TOKENS, Tokenizer

#: nanochat refuses any other key in `model_config`.
MODEL_KEYS = "sequence_len vocab_size n_layer n_head n_kv_head n_embd window_pattern".split()
#: What its training script and our config call alike.
TRAINING_KEYS = (
    "embedding_lr unembedding_lr matrix_lr scalar_lr weight_decay "
    "warmup_steps warmdown_ratio final_lr_frac"
).split()
#: The rows that it puts on a device at once, by default.
DEVICE_ROWS = 32
SINCE_MARCH_2026 = ("smear_gate.weight", "smear_lambda", "backout_lambda")


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _checked_config(config: Mapping[str, Any], tensors: Mapping[str, Array], path: Path) -> Any:
    """The config with its defaults filled in. Refuses tensors that are not exactly its model's."""
    model = compile(config, entries=["init"], threads=1)
    for name, info in model.init.results.items():
        if name not in tensors:
            raise Error(f"{path} lacks '{name}'")
        if tensors[name].shape != info.shape:
            raise Error(
                f"{path}: '{name}' has the shape {tensors[name].shape}, "
                f"but its config needs {info.shape}"
            )
    if extra := [name for name in tensors if name not in model.init.results]:
        raise Error(f"{path} holds '{extra[0]}', which is no parameter of nanochat")
    return model.config


def _find_weights(path: Path) -> Path:
    if not path.is_dir():
        if not path.exists():
            raise Error(f"there is no {path}")
        return path
    matches = (re.fullmatch(r"model_([0-9]+)\.pt", each.name) for each in path.iterdir())
    names = {int(match[1]): match[0] for match in matches if match}
    if not names:
        raise Error(f"{path} holds no model_NNNNNN.pt")
    return path / names[max(names)]


def _read_weights(path: Path) -> dict[str, Array]:
    torch = require("torch", "Reading a .pt")
    # Before 2.6, a crafted file could run code in spite of weights_only (CVE-2025-32434).
    if torch.__version__ < "2.6":
        raise Error(f"reading a .pt safely needs torch 2.6 or later, not {torch.__version__}")
    try:
        loaded = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        unsafe = re.search(r"GLOBAL ([\w.]+)", str(error))
        cause = f"it would run {unsafe[1]}, which is not allowed" if unsafe else "it is damaged"
        raise Error(f"{path} is not a file of plain tensors: {cause}") from error
    if not isinstance(loaded, dict) or not all(
        isinstance(name, str) and torch.is_tensor(value) and value.is_floating_point()
        for name, value in loaded.items()
    ):
        raise Error(f"{path} does not map names to tensors of floats")
    return {
        name.removeprefix("_orig_mod."): loaded.pop(name).detach().float().numpy()
        for name in list(loaded)
    }


def _find_tokenizer(weights: Path, given: StrPath | None) -> Path | None:
    if given:
        return Path(given, "tokenizer.pkl") if Path(given).is_dir() else Path(given)
    # nanochat keeps it in BASE/tokenizer, and checkpoints in BASE/base_checkpoints/TAG.
    folder = weights.absolute().parent
    places = (folder, folder / "tokenizer", folder.parent.parent / "tokenizer")
    return next((path for place in places if (path := place / "tokenizer.pkl").exists()), None)


def import_checkpoint(source: StrPath, output: StrPath, tokenizer: StrPath | None = None) -> None:
    """Converts a model_NNNNNN.pt, or the newest in a folder, with its meta file and tokenizer."""
    weights = _find_weights(Path(source))
    meta = weights.with_name(re.sub("^model", "meta", weights.stem) + ".json")
    architecture = read_json(meta).get("model_config")
    if not isinstance(architecture, dict):
        raise Error(f"{meta} has no model_config")
    tensors = _read_weights(weights)
    if missing := [name for name in SINCE_MARCH_2026 if name not in tensors]:
        raise Error(
            f"{weights} lacks {', '.join(missing)}. nanochat's checkpoints from before March 2026 "
            "were trained with other constants, which they do not record, so logits would be wrong"
        )
    if odd := sorted(architecture.keys() ^ set(MODEL_KEYS)):
        problem = "lacks" if odd[0] in MODEL_KEYS else "has the unknown key"
        raise Error(f"model_config in {meta} {problem} '{odd[0]}'")
    config = _checked_config({"model": "nanochat", **architecture}, tensors, weights)

    with tempfile.TemporaryDirectory(prefix="ncc-") as scratch:
        converted = None
        if found := _find_tokenizer(weights, tokenizer):
            vocabulary = Tokenizer.read(found)
            if vocabulary.size > config["vocab_size"]:
                raise Error(
                    f"{found} has {vocabulary.size} tokens, but the model has "
                    f"{config['vocab_size']}; name the model's own with --tokenizer"
                )
            converted = Path(scratch, "tokenizer.json")
            converted.write_bytes(vocabulary.serialize())
        else:
            _warn(
                "found no tokenizer.pkl, so the checkpoint takes ids but no text; see --tokenizer"
            )
        Path(scratch, "config.json").write_text(json.dumps(config))
        module = run_compiler(["trace", Path(scratch, "config.json")])
        checkpoint.write(
            output,
            config,
            tensors,
            source=module,
            tokenizer=converted,
            # By this, commands know that a missing tokenizer does not stand for bytes.
            source_files={"meta.json": meta.read_bytes()},
        )


def _refuse_edits(folder: Path, config: Mapping[str, Any]) -> None:
    """nanochat would run the weights in its own model, which is the one that the config gives."""
    try:
        compile(config, entries=["forward"], batch_size=1, threads=1).restore(folder)
    except Error as error:
        raise Error(f"nanochat cannot run this model: {error}") from error


def _describe(folder: Path, config: Mapping[str, Any]) -> dict[str, Any]:
    """The model, and the rows, the batch and the rates that nanochat's fine-tuning inherits."""
    state = read_json(folder / "state.json") if (folder / "state.json").exists() else {}
    length, rows = state.get("length") or config["sequence_len"], config["batch_size"]
    most = config["micro_batch_size"] or DEVICE_ROWS
    sizes = {
        "max_seq_len": length,
        "device_batch_size": max(size for size in range(1, most + 1) if rows % size == 0),
        "total_batch_size": rows * length,
    }
    return {
        "model_config": {key: config[key] for key in MODEL_KEYS},
        **sizes,
        "user_config": sizes | {key: config[key] for key in TRAINING_KEYS},
    }


def export_checkpoint(source: StrPath, output: StrPath) -> None:
    """Makes a folder with nanochat's model_NNNNNN.pt, meta_NNNNNN.json and tokenizer files."""
    folder = checkpoint.find(source)
    verify_checkpoint(folder, optimizer=True)
    config = read_json(folder / "config.json")
    if config.get("model") != "nanochat":
        raise Error(
            f"{folder} is of the family {config.get('model')}; only nanochat has a .pt form"
        )
    tensors = checkpoint.read_tensors(folder / "model.safetensors")
    config = _checked_config(config, tensors, folder / "model.safetensors")
    _refuse_edits(folder, config)
    torch = require("torch", "Writing a .pt")

    step = checkpoint.step_of(folder.resolve()) or 0
    if (folder / "optimizer.safetensors").exists():
        step = int(
            checkpoint.read_tensors(folder / "optimizer.safetensors", "step").get("step", step)
        )
    meta = {"step": step, **_describe(folder, config)}
    has_tokenizer = (folder / "tokenizer.json").exists()
    tokenizer = Tokenizer.read(folder / "tokenizer.json") if has_tokenizer else Tokenizer()

    with staged(output) as stage:
        stage.mkdir()
        weights = {name: torch.from_numpy(value).float() for name, value in tensors.items()}
        with open(stage / f"model_{step:06}.pt", "wb") as file:
            torch.save(weights, file)
        (stage / f"meta_{step:06}.json").write_text(json.dumps(meta, indent=2) + "\n")
        if tokenizer.kind != "bpe":
            _warn(f"nanochat has no tokenizer of {tokenizer.kind}, so none is written")
            return
        if tokenizer.size != config["vocab_size"]:
            _warn(
                f"nanochat needs vocab_size, {config['vocab_size']}, to equal the size of the "
                f"tokenizer, {tokenizer.size}"
            )
        (stage / "tokenizer.pkl").write_bytes(tokenizer.pickled())
        lengths = [len(piece) for piece in tokenizer.pieces] + [0] * len(SPECIAL_TOKENS)
        torch.save(torch.tensor(lengths, dtype=torch.int32), stage / "token_bytes.pt")
