"""Runs an imported Llama in llama.cpp, and prints its speed. See bench/llama-cpp."""

from __future__ import annotations

import argparse
import json
import os
import time
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np
from safetensors.numpy import load_file


def write_gguf(checkpoint: Path, path: Path, kind: Any) -> None:
    config = json.loads((checkpoint / "source/config.json").read_text())
    layers, width = config["num_hidden_layers"], config["head_dim"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_parameters"]["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in load_file(checkpoint / "model.safetensors").items():
        own = names.get_name(name, try_suffixes=[".weight"])
        if own is None:
            continue
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # Its RoPE turns neighbouring channels, and transformers' the two halves of a head.
            halves = tensor.reshape(-1, 2, width // 2, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        if tensor.ndim == 1:
            writer.add_tensor(own, tensor)
        else:
            writer.add_tensor(own, gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def measure(path: Path, prompt: list[int], count: int, flash: bool) -> dict[str, Any]:
    threads = len(os.sched_getaffinity(0))
    model: Any = llama_cpp.Llama(
        str(path),
        n_ctx=len(prompt) + count + 1,
        n_threads=threads,
        n_threads_batch=threads,
        flash_attn=flash,
        use_mmap=False,
        verbose=False,
    )

    def after(ids: list[int]) -> int:
        model.eval(ids)
        logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
        return int(np.ctypeslib.as_array(logits, [model.n_vocab()]).argmax())

    after(prompt[:8])
    model.reset()
    start = time.perf_counter()
    ids = [after(prompt)]
    prompted = time.perf_counter()
    while len(ids) <= count:
        ids.append(after(ids[-1:]))
    rates = len(prompt) / (prompted - start), count / (time.perf_counter() - prompted)
    return {"prefill": rates[0], "decode": rates[1], "ids": ids}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("file", type=Path, help="such as Q8_0.gguf; written if it is missing")
    parser.add_argument("--prompt-ids", required=True)
    parser.add_argument("--tokens", type=int, required=True)
    parser.add_argument("--with", choices=["llama-cpp"])
    given = parser.parse_args()
    if not given.file.exists():
        write_gguf(given.checkpoint, given.file, gguf.GGMLQuantizationType[given.file.stem])
    prompt = [int(each) for each in given.prompt_ids.split(",")]
    print(json.dumps([measure(given.file, prompt, given.tokens, flash) for flash in (False, True)]))


if __name__ == "__main__":
    main()
