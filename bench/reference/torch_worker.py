"""Takes one training step of a PyTorch model for each line that it reads. See bench/imported."""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import edited
import torch

Step = Callable[[], float]


def llama() -> tuple[torch.nn.Module, torch.Tensor, Callable[..., Any]]:
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=16000,
        hidden_size=384,
        intermediate_size=1024,
        num_hidden_layers=6,
        num_attention_heads=6,
        max_position_embeddings=512,
        use_cache=False,
    )
    tokens = torch.randint(config.vocab_size, (4, 512))
    return transformers.LlamaForCausalLM(config), tokens, lambda m, x, y: m(x, labels=y).loss


def whole_step(module: Any, tokens: torch.Tensor, loss: Any, dtype: str) -> Step:
    import ncc

    targets = tokens
    if loss is not edited.loss:
        # That of transformers is the default loss, on labels that it shifts itself.
        loss, targets = None, torch.nn.functional.pad(tokens[:, 1:], (0, 1), value=-100)
    model = ncc.from_torch(module, tokens, loss, entries=["train_step"], dtype=dtype)
    return lambda: float(model.train_step(tokens=tokens, targets=targets)["loss"])


def own_loop(module: Any, tokens: torch.Tensor, loss: Any, dtype: str, backend: str) -> Step:
    if backend == "ncc":
        import ncc.torch  # noqa: F401
    optimizer = torch.optim.AdamW(module.parameters(), 1e-4, (0.9, 0.95), fused=True)
    compiled = torch.compile(loss, backend=backend, dynamic=False)

    def step() -> float:
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == "bf16"):
            value = compiled(module, tokens, tokens)
        value.backward()
        optimizer.step()
        optimizer.zero_grad()
        return float(value.detach())

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["llama", *edited.EDITS])
    parser.add_argument("door", choices=["from_torch", "ncc", "inductor"])
    parser.add_argument("dtype", choices=["f32", "bf16"])
    parser.add_argument("--with", choices=["torch"])
    given = parser.parse_args()
    torch.manual_seed(0)
    if given.model == "llama":
        parts = llama()
    else:
        parts = edited.Model(given.model), edited.example_tokens(), edited.loss

    step = None
    for _ in sys.stdin:
        start = time.perf_counter()
        if step is None and given.door == "from_torch":
            step = whole_step(*parts, given.dtype)
        step = step or own_loop(*parts, given.dtype, given.door)
        loss = step()
        print(json.dumps({"seconds": time.perf_counter() - start, "loss": loss}), flush=True)


if __name__ == "__main__":
    main()
