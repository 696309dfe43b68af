"""Scores a bundle's examples with a nanochat checkpoint, and prints the time. See bench/core.

With `--with torch` it is eager PyTorch as one would tune it: what an example's candidates share
runs once into a KV cache, their rests run as one batch, and only scored positions get logits.
With `--uncached` it works as nanochat does: whole candidates in one batch, and all their logits.
"""

from __future__ import annotations

import argparse
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ncc
from ncc.evaluation import read_bundle
from ncc.evaluation.tasks import Example, example_of

#: Gives the sum of the log-probabilities of all scored tokens.
Scorer = Callable[[list[Example]], float]


def with_ncc(given: argparse.Namespace) -> Scorer:
    model = ncc.compile(given.checkpoint, entries=["forward"], batch_size=1, dtype=given.dtype)

    def score(examples: list[Example]) -> float:
        sequences = [ids for example in examples for ids in example.sequences]
        starts = [start for example in examples for start in example.starts]
        return sum(sum(each.logprobs) for each in model.score(sequences, starts))

    return score


def with_torch(given: argparse.Namespace) -> Scorer:
    import torch
    from cached_decoder import Decoder, norm
    from nanochat_gpt import LOGIT_CAP, SMEAR_CHANNELS, VALUE_GATE_CHANNELS
    from peer import load_model
    from safetensors.torch import load_file
    from torch.nn import functional

    model: Any = load_model(given.checkpoint / "config.json")
    dtype = torch.float32 if given.dtype == "f32" else torch.bfloat16
    parts = Decoder(model, load_file(given.checkpoint / "model.safetensors"), 1, dtype)
    weights, scalars, width = parts.weights, parts.scalars, parts.width

    def linear(name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.linear(x, weights[f"{name}.weight"])

    def attend(layer: int, h: torch.Tensor, ids: torch.Tensor, at: int, cache: Any) -> torch.Tensor:
        block, end = f"transformer.h.{layer}.attn", at + ids.shape[1]
        heads = linear(f"{block}.qkv", h).unflatten(-1, (-1, width))
        qk, v = heads.split([model.n_head + model.n_kv_head, model.n_kv_head], 2)
        if (table := weights.get(f"value_embeds.{layer}.weight")) is not None:
            gate = linear(f"{block}.ve_gate", h[..., :VALUE_GATE_CHANNELS]).sigmoid()
            v = v.addcmul(gate[..., None], table[ids].view_as(v), value=3)
        cos, sin = parts.cos[at:end], parts.sin[at:end]
        qk = norm((qk * cos).addcmul_(qk.roll(width // 2, -1), sin)).transpose(1, 2)
        pair = qk[:, model.n_head :], v.transpose(1, 2)
        if at:
            held = [each.expand(len(ids), -1, -1, -1) for each in cache[layer]]
            pair = torch.cat([held[0], pair[0]], 2), torch.cat([held[1], pair[1]], 2)
        cache[layer], mask = pair, None
        if at or end > model.keys_seen(layer):
            ago = torch.arange(at, end)[:, None] - torch.arange(end)
            mask = (ago >= 0) & (ago < model.keys_seen(layer))
        mixed = functional.scaled_dot_product_attention(
            qk[:, : model.n_head],
            *pair,
            attn_mask=mask,
            is_causal=mask is None,
            scale=1.2 * 1.2 * width**-0.5,
            enable_gqa=model.n_head != model.n_kv_head,
        )
        return linear(f"{block}.c_proj", mixed.transpose(1, 2).flatten(2))

    def hidden(rows: torch.Tensor, at: int, cache: Any) -> torch.Tensor:
        """Of the positions from `at` on. The cache holds those before."""
        ids, own = rows[:, at:], norm(weights["transformer.wte.weight"][rows[:, max(at - 1, 0) :]])
        own = own if at else functional.pad(own, (0, 0, 1, 0))
        gate = linear("smear_gate", own[:, 1:, :SMEAR_CHANNELS]).sigmoid()
        x = first = middle = own[:, 1:].addcmul(gate, own[:, :-1], value=scalars["smear_lambda"][0])
        for i in range(model.n_layer):
            x = (scalars["resid_lambdas"][i] * x).add_(first, alpha=scalars["x0_lambdas"][i])
            x += attend(i, norm(x), ids, at, cache)
            wide = linear(f"transformer.h.{i}.mlp.c_fc", norm(x)).relu_().square_()
            x += linear(f"transformer.h.{i}.mlp.c_proj", wide)
            if i == model.n_layer // 2:
                middle = x
        return x.sub(middle, alpha=scalars["backout_lambda"][0])

    def logprobs(x: torch.Tensor) -> torch.Tensor:
        logits = linear("lm_head", norm(x))[..., : model.vocab_size].float()
        return logits.div_(LOGIT_CAP).tanh_().mul_(LOGIT_CAP).log_softmax(-1)

    def score(example: Example) -> float:
        lists: Any = example.sequences
        rows = torch.nn.utils.rnn.pad_sequence([torch.tensor(ids) for ids in lists], True)
        shared = min(len(os.path.commonprefix(lists)), min(example.starts) - 1)
        at = 0 if given.uncached or len(lists) == 1 else shared
        cache: dict[int, Any] = {}
        if at:
            hidden(rows[:1, :at], 0, cache)
        x = hidden(rows[:, :-1], at, cache)
        places = torch.arange(at + 1, rows.shape[1])
        ends, starts = torch.tensor([list(map(len, lists)), example.starts])[..., None]
        scored = (places >= starts) & (places < ends)
        table = logprobs(x)[scored] if given.uncached else logprobs(x[scored])
        return float(table.gather(1, rows[:, at + 1 :][scored][:, None]).sum())

    return torch.inference_mode()(lambda examples: sum(map(score, examples)))  # type: ignore


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--with", dest="side", choices=["torch", "ncc"])
    parser.add_argument("--dtype", choices=["f32", "bf16"], default="f32")
    parser.add_argument("--uncached", action="store_true")
    given = parser.parse_args()
    context = json.loads((given.checkpoint / "config.json").read_text()).get("sequence_len", 2048)
    tokenizer, tasks = ncc.Tokenizer(given.checkpoint), read_bundle(given.bundle)
    score = (with_ncc if given.side == "ncc" else with_torch)(given)
    score([example_of(task, 0, tokenizer, context) for task in tasks])
    results = {}
    for task in tasks:
        start = time.perf_counter()
        total = score([example_of(task, i, tokenizer, context) for i in range(len(task.items))])
        results[task.label] = {"seconds": time.perf_counter() - start, "logprob": total}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
