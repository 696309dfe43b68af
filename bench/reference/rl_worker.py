"""Takes one step of RL on a nanochat checkpoint for each line that it reads. See bench/rl-step.

Both sides draw `tokens` tokens at top-k 50 for each sample, and take one optimizer step on them.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

TOP_K, RATE = 50, 0.05
#: Gives the seconds of sampling and of learning, and greedy tokens from before the first step.
Step = Callable[[], dict[str, Any]]


def advantages_of(new: np.ndarray, samples: int) -> np.ndarray:
    """The reward is the share of even tokens, which differs between the samples of any model."""
    groups = (new % 2 == 0).mean(1).reshape(-1, samples)
    return np.asarray((groups - groups.mean(1, keepdims=True)).ravel(), np.float32)


def with_ncc(given: argparse.Namespace, prompts: np.ndarray) -> Step:
    """Runs the functions of examples/rl.py."""
    import ncc

    spec = importlib.util.spec_from_file_location(
        "rl", Path(__file__).parents[2] / "examples/rl.py"
    )
    assert spec and spec.loader
    rl = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(rl)
    model = ncc.compile(
        given.checkpoint,
        entries=["train_step"],
        batch_size=len(prompts) * given.samples,
        options=[f"--length={given.prompt + given.tokens - 1}"],
    )
    greedy = model.generate(prompts[:1], 8, temperature=0)[0].tokens
    rl.restart_optimizer(model, RATE, 1000)

    def step() -> dict[str, Any]:
        start = time.perf_counter()
        made = model.generate(prompts, given.tokens, top_k=TOP_K, samples=given.samples)
        sampled = time.perf_counter()
        advantages = advantages_of(np.array([each.tokens for each in made]), given.samples)
        rl.learn(model, list(zip(prompts.repeat(given.samples, 0).tolist(), made, advantages)))
        return {"sample": sampled - start, "learn": time.perf_counter() - sampled, "greedy": greedy}

    return step


def with_torch(given: argparse.Namespace, prompts: np.ndarray) -> Step:
    """The cached decoder reads a prompt token by token, so that time is not counted against it."""
    import torch
    from backends import Torch
    from cached_decoder import Decoder
    from peer import load_model
    from safetensors.torch import load_file

    model: Any = load_model(given.checkpoint / "config.json")
    backend = Torch()
    params = load_file(given.checkpoint / "model.safetensors")
    state = {name: torch.zeros(shape) for name, shape in model.state_shapes().items()}
    rows = torch.tensor(prompts).repeat_interleave(given.samples, 0)

    def after(asked: torch.Tensor, samples: int) -> Decoder:
        """With all of each prompt but its last token in the cache."""
        decoder = Decoder(model, params, len(asked), torch.float32)
        for column in asked.T[:-1]:
            decoder.logits(column)
        for cache in (decoder.keys, decoder.values):
            cache[:] = [each.repeat_interleave(samples, 0) for each in cache]
        decoder.previous = decoder.previous.repeat_interleave(samples, 0)
        return decoder

    def draw(decoder: Decoder, last: torch.Tensor, count: int, top_k: int) -> torch.Tensor:
        columns = [last]
        for _ in range(count):
            best, ids = decoder.logits(columns[-1]).topk(top_k)
            columns.append(ids.gather(1, best.softmax(-1).multinomial(1))[:, 0])
        return torch.stack(columns[1:], 1)

    with torch.no_grad():
        greedy = draw(after(rows[:1], 1), rows[:1, -1], 8, 1)[0].tolist()

    def learn(ids: torch.Tensor, advantages: torch.Tensor) -> None:
        for value in params.values():
            value.requires_grad_().grad = None
        for part, weights in zip(ids.split(given.micro_batch), advantages.split(given.micro_batch)):
            targets = part[:, 1:].clone()
            targets[:, : given.prompt - 1] = -100
            losses = backend.token_losses(model.logits(backend, params, part[:, :-1]), targets)
            ((losses.sum(1) @ weights) / (len(ids) * given.tokens)).backward()
        hyper = {"lr": RATE, "momentum": 0.85, "decay": 0.0, "count": 1.0}
        hyper = {name: torch.tensor(value) for name, value in hyper.items()}
        grads = {name: value.grad for name, value in params.items()}
        with torch.no_grad():
            for old, new in zip(
                (params, state), model.update(backend, params, grads, state, hyper)
            ):
                old.update(new)

    def step() -> dict[str, Any]:
        with torch.no_grad():
            decoder = after(torch.tensor(prompts), given.samples)
            start = time.perf_counter()
            new = draw(decoder, rows[:, -1], given.tokens, TOP_K)
        sampled = time.perf_counter()
        learn(torch.cat([rows, new], 1), torch.tensor(advantages_of(new.numpy(), given.samples)))
        return {"sample": sampled - start, "learn": time.perf_counter() - sampled, "greedy": greedy}

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--with", dest="side", choices=["torch", "ncc"])
    for name in ("questions", "samples", "prompt", "tokens", "micro-batch"):
        parser.add_argument(f"--{name}", type=int, required=True)
    given = parser.parse_args()
    vocabulary = json.loads((given.checkpoint / "config.json").read_text()).get("vocab_size", 32768)
    prompts = np.random.default_rng(0).integers(vocabulary, size=(given.questions, given.prompt))
    step = (with_ncc if given.side == "ncc" else with_torch)(given, prompts)
    for _ in sys.stdin:
        print(json.dumps(step()), flush=True)


if __name__ == "__main__":
    main()
