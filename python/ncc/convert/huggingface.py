"""Hugging Face's causal language models, to and from an ncc checkpoint."""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .. import checkpoint
from .._files import read_json, require, staged
from .._programs import Error, StrPath
from .._runtime import verify_checkpoint
from ..checkpoint import BUFFERS
from ..model import compile

#: RoPE's tables and a server's cache grow with the context, so a longer one must be asked for.
MAX_DEFAULT_CONTEXT = 32768
#: For a model that states no limit, as with ALiBi.
UNSTATED_CONTEXT = 2048
#: What `ncc train` takes by default.
TRAIN_ROWS, TRAIN_LENGTH = 4, 512
#: Of the largest logit. Rounding in f32 stays far below it.
LOGIT_TOLERANCE = 1e-3


def is_model(source: StrPath) -> bool:
    """A folder with a config of transformers, or a name on the hub."""
    path = Path(source)
    if not path.exists():
        return path.suffix != ".pt" and len(path.parts) <= 2 and str(source)[:1].isalnum()
    return (path / "config.json").is_file() and "model_type" in read_json(path / "config.json")


def was_imported(folder: Path) -> bool:
    return (folder / "source" / "config.json").is_file()


def _transformers() -> Any:
    require("torch", "A Hugging Face model")
    transformers = require("transformers", "A Hugging Face model")
    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    return transformers


@contextmanager
def _reading(source: StrPath) -> Iterator[None]:
    """A foreign or damaged file can raise nearly anything."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            cause = "it has code of its own, which runs only with --trust-remote-code"
        else:
            cause = str(error).strip().partition("\n")[0][:400]
        raise Error(f"cannot load {source}: {cause}") from error


def _load_module(source: StrPath, trusted: bool) -> Any:
    import torch

    transformers = _transformers()
    with _reading(source):
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=trusted)
        if getattr(config, "quantization_config", None):
            raise Error(f"{source} is quantized; import the original, and serve it with --int8")
        # A config may name a kernel, which is code from the hub.
        if config._attn_implementation not in ("eager", "sdpa"):
            config._attn_implementation = None
        module, report = transformers.AutoModelForCausalLM.from_pretrained(
            source,
            config=config,
            dtype=torch.float32,
            trust_remote_code=trusted,
            output_loading_info=True,
        )
    if missing := sorted(report["missing_keys"]):
        raise Error(f"{source} lacks '{missing[0]}', which would be left random")
    return module


def _tokenizer_file(tokenizer: Any, module: Any) -> str:
    """The tokenizer as transformers runs it, with its chat template and the ids that end a text."""
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise Error(f"{type(tokenizer).__name__} has no tokenizer.json, which ncc needs")
    file = json.loads(tokenizer.backend_tokenizer.to_str())
    if not file["model"].get("merges", True):
        raise Error(f"{tokenizer.name_or_path} has no tokenizer")
    file["truncation"] = file["padding"] = None
    template = tokenizer.chat_template
    ends = module.generation_config.eos_token_id
    file["model"]["ncc"] = {
        "version": 1,
        "chat_template": template.get("default") if isinstance(template, dict) else template,
        "bos_token": tokenizer.bos_token,
        "eos_token": tokenizer.eos_token,
        "end_ids": [ends] if isinstance(ends, int) else list(ends or ()),
        "template_variables": tokenizer.special_tokens_map,
    }
    return json.dumps(file, ensure_ascii=False)


def _context_of(module: Any, wanted: int | None) -> int:
    config = module.config.get_text_config()
    own = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
    if wanted is None:
        return min(own or UNSTATED_CONTEXT, MAX_DEFAULT_CONTEXT)
    if wanted < 2 or own and wanted > own:
        raise Error(f"--context must be from 2 to the model's {own or 'limit'}, not {wanted}")
    return wanted


def _refuse_other_logits(folder: Path, module: Any, length: int | None, problem: str) -> None:
    """Runs both on one row of random ids."""
    import torch

    shortened = [f"--length={length}"] if length else []
    model = compile(folder, entries=["forward"], batch_size=1, dtype="f32", options=shortened)
    vocabulary = module.get_input_embeddings().weight.shape[0]
    shape = model.forward.arguments["tokens"].shape
    tokens = np.random.default_rng(0).integers(vocabulary, size=shape)
    actual = model.forward(tokens=tokens)["logits"]
    with torch.no_grad():
        expected = module.eval()(torch.from_numpy(tokens)).logits.numpy()
    error = np.abs(actual - expected).max() if actual.shape == expected.shape else np.inf
    if not error <= LOGIT_TOLERANCE * np.abs(expected).max():
        raise Error(f"{problem}: their logits differ by {error:.2g}")


def import_model(
    source: StrPath,
    output: StrPath,
    *,
    context: int | None = None,
    trust_remote_code: bool = False,
) -> None:
    """Converts a folder, or a model on the hub, with its tokenizer and chat template."""
    transformers = _transformers()
    import torch

    from ..tokenizer import Tokenizer
    from ..torch.buffers import array_of
    from ..torch.importer import Import
    from ..torch.models import transformers_files
    from .experts import dense_experts

    with staged(output) as stage, tempfile.TemporaryDirectory(prefix="ncc-") as name:
        scratch = Path(name)
        module = _load_module(source, trust_remote_code)
        with _reading(source):
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                source, trust_remote_code=trust_remote_code
            )
        for each in (module.generation_config, tokenizer):
            each.save_pretrained(scratch / "source")
        converted = scratch / "tokenizer.json"
        converted.write_text(_tokenizer_file(tokenizer, module), encoding="utf-8")
        try:
            Tokenizer(converted)
        except Error as error:
            raise Error(str(error).replace(str(converted), f"the tokenizer of {source}")) from None

        context = _context_of(module, context)
        length = min(context, TRAIN_LENGTH)
        config = {
            "model": f"transformers/{module.config.model_type}",
            "batch_size": TRAIN_ROWS,
            "train_length": length,
        }
        example = torch.zeros(TRAIN_ROWS, context, dtype=torch.int64)
        # Fine-tuning has the dropout that the model's config asks for.
        with dense_experts(module):
            imported = Import(module.train(), example, config=config)
            with imported.file() as path:
                text = path.read_text(encoding="utf-8")
        checkpoint.write(
            stage,
            config,
            {name: array_of(tensor) for name, tensor in imported.tensors.items()},
            source=text,
            tokenizer=converted,
            source_files=checkpoint.read_source_files(scratch) | transformers_files(module),
        )
        _refuse_other_logits(
            stage, module, length, f"ncc does not compute {source} as PyTorch does"
        )


def export_model(source: StrPath, output: StrPath, *, trust_remote_code: bool = False) -> None:
    """Makes a folder that `from_pretrained` loads, with the weights in f32."""
    transformers = _transformers()
    import torch

    folder = checkpoint.find(source)
    verify_checkpoint(folder, optimizer=False)
    with staged(output) as stage:
        with _reading(folder / "source"):
            config = transformers.AutoConfig.from_pretrained(
                folder / "source", trust_remote_code=trust_remote_code
            )
            module = transformers.AutoModelForCausalLM.from_config(
                config, dtype=torch.float32, trust_remote_code=trust_remote_code
            )
        tensors = checkpoint.read_tensors(folder / "model.safetensors")
        for name, parameter in module.named_parameters():
            if name not in tensors or tensors[name].shape != parameter.shape:
                raise Error(f"{folder} has no '{name}' of the shape {tuple(parameter.shape)}")
            parameter.data = torch.from_numpy(tensors[name])
        if (folder / "source" / BUFFERS).exists():
            saved = checkpoint.read_tensors(folder / "source" / BUFFERS)
            module.load_state_dict({k: torch.from_numpy(v) for k, v in saved.items()}, strict=False)
        length = read_json(folder / "config.json").get("train_length")
        _refuse_other_logits(
            folder, module, length, f"transformers cannot run {folder} as ncc does"
        )
        module.save_pretrained(stage)
        for name, content in checkpoint.read_source_files(folder).items():
            if name not in ("config.json", BUFFERS):
                (stage / name).write_bytes(content)
