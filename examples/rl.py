"""Reinforcement learning as nanochat does it: python rl.py [CHECKPOINT] [--out DIR]

Each step draws several answers to each of some questions, and makes those likelier whose reward is
above their question's mean. To teach something else, change `reward` and give --tasks. Without a
checkpoint, a tiny model first learns sums from a teacher who is wrong half of the time.
"""

import argparse
import json
import random
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

import ncc

Task = dict[str, Any]
SUMS: list[Task] = [
    {"question": f"What is {a}+{b}?", "answer": a + b} for a in range(10) for b in range(10)
]


def reward(task: Task, reply: str) -> float:
    """1 if the last number of the reply is the answer."""
    numbers = re.findall(r"-?\d+(?:\.\d+)?", reply.replace(",", ""))
    return float(numbers[-1:] == [str(task["answer"])])


class Bytes:
    """Stands in for the tokenizer of a model that has none, with the turns of `ncc serve`."""

    end_ids = [*b"\n"]

    def encode_chat(self, messages: list[dict[str, str]]) -> list[int]:
        return [*f"User: {messages[0]['content']}\nAssistant: ".encode()]

    def decode(self, ids: list[int]) -> str:
        return bytes(each for each in ids if each < 256).decode(errors="replace")


def learn(model: ncc.Model, rows: list[tuple[list[int], ncc.Sample, float]]) -> None:
    """One step on prompts, their samples and their advantages. Only what the model chose counts."""
    shape = model.train_step.arguments["tokens"].shape
    tokens, targets, weights = np.zeros(shape, int), np.full(shape, -1), np.zeros(shape)
    for row, (prompt, sample, advantage) in enumerate(rows):
        end = [] if sample.end is None else [sample.end]
        chosen = [-1 if forced else each for each, forced in zip(sample.tokens, sample.forced)]
        ids = prompt + sample.tokens + end
        tokens[row, : len(ids) - 1] = ids[:-1]
        targets[row, len(prompt) - 1 : len(ids) - 1] = chosen + end
        weights[row] = advantage
    model.train_step(tokens=tokens, targets=targets, weights=weights)


def imitate(model: ncc.Model, tasks: list[Task], prompts: list[list[int]], steps: int) -> None:
    model.init(seed=random.getrandbits(31))
    model.update({"learning_rate": 0.01, "total_steps": steps})
    rows, length = model.train_step.arguments["tokens"].shape
    for _ in range(steps):
        lessons = []
        for index in random.choices(range(len(tasks)), k=rows):
            told = random.choice([tasks[index], random.choice(tasks)])
            ids = [*str(told["answer"]).encode()][: length - len(prompts[index])]
            sample = ncc.Sample(ids, [], [False] * len(ids), Bytes.end_ids[0])
            lessons.append((prompts[index], sample, 1.0))
        learn(model, lessons)


def restart_optimizer(model: ncc.Model, rate: float, steps: int) -> None:
    """The rates start at `rate` times the model's and fall to zero, with no weight decay."""
    model.update({name: np.zeros_like(value) for name, value in model.state.items()})
    schedule = {"total_steps": steps, "warmup_steps": 0, "warmdown_ratio": 1}
    for name, value in model.hyperparameters.items():
        if name in schedule:
            model.hyperparameters[name] = schedule[name]
        elif name.endswith(("weight_decay", "min_lr_ratio", "final_lr_frac")):
            model.hyperparameters[name] = 0
        elif name in ("learning_rate", "lr") or name.endswith("_lr"):
            model.hyperparameters[name] = rate * value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("checkpoint", nargs="?", help="a checkpoint or a run of a model that chats")
    add("--out", type=Path, help="a new folder for the result")
    add("--tasks", type=Path, help='JSON Lines with "question" and "answer"; by default sums')
    add("--steps", type=int, default=60)
    add("--questions", type=int, default=16, help="in each step")
    add("--samples", type=int, default=16, help="for each question")
    add("--max-tokens", type=int, help="of a sample; by default 256, or 16 for the sums")
    add("--length", type=int, help="of a row, if the context is too short for --max-tokens")
    add("--rate", type=float, help="a share of the checkpoint's learning rates; by default 0.05")
    add("--seed", type=int, default=0)
    add("--threads", type=int)
    add("--target", default="cpu", choices=["cpu", "cuda"])
    given = parser.parse_args()
    if given.out and given.out.exists():
        parser.error(f"{given.out} exists already")
    random.seed(given.seed)

    tasks = SUMS
    if given.tasks:
        lines = given.tasks.read_text(encoding="utf-8-sig").split("\n")
        tasks = [json.loads(line) for line in lines if line.strip()]
    folder = ncc.checkpoint.find(given.checkpoint) if given.checkpoint else None
    tokenizer = ncc.Tokenizer(folder) if folder and any(folder.glob("tokenizer.json")) else Bytes()
    prompts = [tokenizer.encode_chat([{"role": "user", "content": t["question"]}]) for t in tasks]
    longest = max(map(len, prompts))
    max_tokens = given.max_tokens or (256 if given.tasks else 16 if folder else 3)
    length = given.length or longest + max_tokens - 1
    max_tokens = min(max_tokens, length - longest + 1)
    if max_tokens < 1:
        parser.error(f"--length is less than the longest prompt's {longest} tokens")

    rows = given.questions * given.samples
    keywords: dict[str, Any] = dict(batch_size=rows, threads=given.threads, target=given.target)
    if folder:
        options = [f"--length={length}"]
        model = ncc.compile(folder, entries=["train_step"], options=options, **keywords)
    else:
        keywords.update(n_layers=2, d_model=48, max_seq_len=length)
        model = ncc.compile("nano", entries=["init", "train_step"], **keywords)
        imitate(model, tasks, prompts, steps=200)
    rate = 0.05 if folder else 0.6
    restart_optimizer(model, rate if given.rate is None else given.rate, given.steps)

    for step in range(given.steps):
        asked = random.choices(range(len(tasks)), k=given.questions)
        samples = model.generate(
            [prompts[index] for index in asked],
            max_tokens,
            top_k=50,
            seed=random.getrandbits(63),
            samples=given.samples,
            end_ids=tokenizer.end_ids,
        )
        asked = np.repeat(asked, given.samples).tolist()
        replies = [tokenizer.decode(each.tokens) for each in samples]
        rewards = np.array([reward(tasks[index], text) for index, text in zip(asked, replies)])
        groups = rewards.reshape(given.questions, given.samples)
        advantages = (groups - groups.mean(axis=1, keepdims=True)).ravel()
        learn(model, list(zip([prompts[index] for index in asked], samples, advantages)))
        print(f"step {step} reward {rewards.mean():.3f}", flush=True)
    if given.out:
        model.save(given.out)


if __name__ == "__main__":
    try:
        main()
    except (ncc.Error, OSError) as error:
        sys.exit(f"rl.py: error: {error}")
