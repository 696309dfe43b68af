"""A PyTorch decoder of the nanochat family with a KV cache, as a benchmark peer.

cached_decoder.py weights CHECKPOINT    write random weights for CHECKPOINT/config.json
cached_decoder.py bench CHECKPOINT      time sampling and print one line of JSON

It is eager PyTorch as one would tune it: a cache allocated once, q, k and v in one matmul, the
fused norm and attention, and no autograd.
"""

from __future__ import annotations

import argparse
import json
import time
from pathlib import Path

import torch
from layers import rope_tables
from nanochat_gpt import LOGIT_CAP, NORM_EPS, SMEAR_CHANNELS, VALUE_GATE_CHANNELS, Nanochat
from peer import load_model, random_inputs
from safetensors.numpy import load_file, save_file
from torch import Tensor
from torch.nn import functional


def norm(x: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], eps=NORM_EPS)


class Decoder:
    def __init__(
        self, model: Nanochat, weights: dict[str, Tensor], streams: int, dtype: torch.dtype
    ) -> None:
        self.model, self.position = model, 0
        self.width = model.n_embd // model.n_head
        self.weights = {name: w.to(dtype) for name, w in weights.items()}
        for i in range(model.n_layer):
            parts = [self.weights.pop(f"transformer.h.{i}.attn.c_{n}.weight") for n in "qkv"]
            self.weights[f"transformer.h.{i}.attn.qkv.weight"] = torch.cat(parts)
        self.scalars = {name: w.tolist() for name, w in self.weights.items() if w.dim() == 1}
        cos, sin = torch.tensor(rope_tables(model.length, self.width // 2, 1e5, -1), dtype=dtype)
        self.cos, self.sin = torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)
        shape = (streams, model.n_kv_head, model.length, self.width)
        self.keys = [torch.zeros(shape, dtype=dtype) for _ in range(model.n_layer)]
        self.values = [torch.zeros(shape, dtype=dtype) for _ in range(model.n_layer)]
        self.previous = torch.zeros(streams, model.n_embd, dtype=dtype)

    def linear(self, name: str, x: Tensor) -> Tensor:
        weight = self.weights[f"{name}.weight"]
        # For one row of f32, BLAS's matrix-vector product is quicker than its matmul.
        if len(x) == 1 and x.dtype == torch.float32:
            return torch.mv(weight, x[0])[None]
        return functional.linear(x, weight)

    def attend(self, layer: int, h: Tensor, tokens: Tensor) -> Tensor:
        model, block, at = self.model, f"transformer.h.{layer}.attn", self.position
        heads = self.linear(f"{block}.qkv", h).view(len(h), -1, self.width)
        qk, v = heads.split([model.n_head + model.n_kv_head, model.n_kv_head], 1)
        if (table := self.weights.get(f"value_embeds.{layer}.weight")) is not None:
            gate = self.linear(f"{block}.ve_gate", h[:, :VALUE_GATE_CHANNELS]).sigmoid()
            v = v.addcmul(gate[..., None], table[tokens].view_as(v), value=3)
        qk = norm((qk * self.cos[at]).addcmul(qk.roll(self.width // 2, -1), self.sin[at]))
        self.keys[layer][:, :, at] = qk[:, model.n_head :]
        self.values[layer][:, :, at] = v
        seen = slice(max(0, at + 1 - model.keys_seen(layer)), at + 1)
        mixed = functional.scaled_dot_product_attention(
            qk[:, : model.n_head, None],
            self.keys[layer][:, :, seen],
            self.values[layer][:, :, seen],
            scale=1.2 * 1.2 * self.width**-0.5,
            enable_gqa=model.n_head != model.n_kv_head,
        )
        return self.linear(f"{block}.c_proj", mixed.flatten(1))

    def logits(self, tokens: Tensor) -> Tensor:
        model, scalars = self.model, self.scalars
        own = norm(self.weights["transformer.wte.weight"][tokens])
        gate = self.linear("smear_gate", own[:, :SMEAR_CHANNELS]).sigmoid()
        x = first = middle = own.addcmul(gate, self.previous, value=scalars["smear_lambda"][0])
        self.previous = own
        for i in range(model.n_layer):
            x = (scalars["resid_lambdas"][i] * x).add_(first, alpha=scalars["x0_lambdas"][i])
            x += self.attend(i, norm(x), tokens)
            hidden = self.linear(f"transformer.h.{i}.mlp.c_fc", norm(x)).relu_().square_()
            x += self.linear(f"transformer.h.{i}.mlp.c_proj", hidden)
            if i == model.n_layer // 2:
                middle = x
        self.position += 1
        x = norm(x.sub(middle, alpha=scalars["backout_lambda"][0]))
        logits = self.linear("lm_head", x)[:, : model.vocab_size].float()
        return logits.div_(LOGIT_CAP).tanh_().mul_(LOGIT_CAP)


def generate(decoder: Decoder, streams: int, count: int, greedy: bool) -> list[Tensor]:
    """Stream i starts from token i. A running sum is several times quicker than multinomial."""
    decoder.position = 0
    decoder.previous.zero_()
    tokens = [torch.arange(streams)]
    for _ in range(count):
        logits = decoder.logits(tokens[-1])
        if greedy:
            tokens.append(logits.argmax(-1))
            continue
        sums = logits.softmax(-1).cumsum(-1)
        tokens.append(torch.searchsorted(sums, torch.rand(streams, 1) * sums[:, -1:])[:, 0])
    return tokens[1:]


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["weights", "bench"])
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--with", choices=["torch"])
    parser.add_argument("--dtype", choices=["f32", "bf16"], default="f32")
    parser.add_argument("--streams", type=int, default=1)
    parser.add_argument("--tokens", type=int, default=256)
    options = parser.parse_args()
    model = load_model(options.checkpoint / "config.json")
    if not isinstance(model, Nanochat):
        parser.error("the decoder is of the nanochat family")
    file = options.checkpoint / "model.safetensors"
    if options.command == "weights":
        inputs = random_inputs(model, 0)
        weights = {name: inputs[name] for name in model.shapes()}
        save_file(weights, file)
        read = [w.size for name, w in weights.items() if ".h." in name or "lm_head" in name]
        per_key = 2 * model.n_kv_head * (model.n_embd // model.n_head)
        layers, positions = range(model.n_layer), range(options.tokens)
        keys = sum(min(at + 1, model.keys_seen(i)) for i in layers for at in positions)
        print(json.dumps({"weights": sum(read), "cached": per_key * keys / options.tokens}))
        return

    dtype = torch.float32 if options.dtype == "f32" else torch.bfloat16
    loaded = {name: torch.tensor(w) for name, w in load_file(file).items()}
    decoder = Decoder(model, loaded, options.streams, dtype)
    greedy = [int(ids[0]) for ids in generate(decoder, options.streams, 8, True)]
    start = time.perf_counter()
    generate(decoder, options.streams, options.tokens, False)
    rate = options.streams * options.tokens / (time.perf_counter() - start)
    print(json.dumps({"tokens_per_s": rate, "greedy": greedy}))


if __name__ == "__main__":
    main()
