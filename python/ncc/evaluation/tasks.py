"""CORE (Li et al., 2024, arXiv:2406.11794), with nanochat's prompts and its rules for scoring."""

import dataclasses
import math
import random
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from .._programs import Error
from ..generation import Score
from ..model import Model
from ..tokenizer import Tokenizer
from .bundle import Item, Task

_SHOT_SEED = 1234
#: Bounds the memory that prompts take, since a task may have ten thousand of ten shots each.
_EXAMPLES_AT_ONCE = 512


@dataclasses.dataclass
class Example:
    """The candidates of one item as ids. Each is scored from its start to its end."""

    sequences: list[list[int]]
    starts: list[int]
    #: The right candidate, or None where each token must be the likeliest.
    gold: int | None
    is_cropped: bool

    def is_right(self, scores: Sequence[Score]) -> bool:
        if self.gold is None:
            return all(scores[0].greedy)
        # A candidate with no token of its own has no mean. As in nanochat, it wins only if first.
        losses = [-statistics.fmean(each.logprobs or [math.nan]) for each in scores]
        return min(range(len(losses)), key=losses.__getitem__) == self.gold


def _candidates(task: Task, item: Item) -> list[tuple[object, object]]:
    """The context and the answer of each."""
    if task.kind == "multiple_choice":
        return [(item["query"], choice) for choice in item["choices"]]
    if task.kind == "schema":
        return [(context, item["continuation"]) for context in item["context_options"]]
    return [(str(item["context"]).strip(), item["continuation"])]


def _shots(task: Task, index: int) -> str:
    text = ""
    for other in random.Random(_SHOT_SEED + index).sample(range(len(task.items) - 1), task.shots):
        item = task.items[other + (other >= index)]
        gold = 0 if task.kind == "language_modeling" else item["gold"]
        context, answer = _candidates(task, item)[gold]
        text += f"{context}{task.delimiter}{answer}\n\n"
    return text


def _shared_length(sequences: Sequence[list[int]]) -> int:
    # What the first and the last in sorted order share, all share.
    first, last = min(sequences), max(sequences)
    return next((at for at, id_ in enumerate(first) if id_ != last[at]), len(first))


def example_of(task: Task, index: int, tokenizer: Tokenizer, context: int) -> Example:
    """A sequence that is longer than `context` loses its first tokens."""

    def encode(text: str) -> list[int]:
        return tokenizer._bos + tokenizer.encode(text, add_special_tokens=False)

    item, shots = task.items[index], _shots(task, index)
    candidates = _candidates(task, item)
    sequences = [encode(f"{shots}{text}{task.delimiter}{answer}") for text, answer in candidates]
    if task.kind == "schema":
        shared = _shared_length([each[::-1] for each in sequences])
        starts = [len(each) - shared for each in sequences]
    elif task.kind == "multiple_choice":
        starts = [_shared_length(sequences)] * len(sequences)
    else:
        # A blank at the end would belong to the answer's first token.
        prompt = encode(f"{shots}{candidates[0][0]}{task.delimiter}".strip())
        starts = [_shared_length([prompt, sequences[0]])]
        if max(starts[0], 1) >= len(sequences[0]):
            raise Error(f"task {task.label} has an example with no token to predict: {item!r:.200}")
    cuts = [max(len(each) - context, 0) for each in sequences]
    return Example(
        sequences=[each[cut:] for each, cut in zip(sequences, cuts)],
        starts=[max(start - cut, 1) for start, cut in zip(starts, cuts)],
        gold=None if task.kind == "language_modeling" else item["gold"],
        is_cropped=any(cuts),
    )


def _judge(model: Model, examples: list[Example], progress: Callable[[int], object]) -> int:
    sequences = [ids for example in examples for ids in example.sequences]
    starts = [start for example in examples for start in example.starts]
    done = 0

    def advance(count: int) -> None:
        """Sequences end in any order, so each stands for an equal share of the examples."""
        nonlocal done
        before, done = done, done + count
        progress(done * len(examples) // len(sequences) - before * len(examples) // len(sequences))

    scores = model.score(sequences, starts, advance)
    if any(math.isnan(value) for score in scores for value in score.logprobs):
        raise Error("the model's logits are not finite")
    remaining = iter(scores)
    return sum(each.is_right([next(remaining) for _ in each.starts]) for each in examples)


def core(
    model: Model,
    tokenizer: Tokenizer,
    tasks: Sequence[Task],
    progress: Callable[[int], object] = lambda count: None,
) -> dict[str, Any]:
    """`core`, and under `tasks` each one's `accuracy`, `centered`, `examples` and `cropped`.

    `progress` is told how many more examples are done.
    """
    results = {}
    for task in tasks:
        count, right, cropped = len(task.items), 0, 0
        for first in range(0, count, _EXAMPLES_AT_ONCE):
            indices = range(first, min(first + _EXAMPLES_AT_ONCE, count))
            examples = [example_of(task, index, tokenizer, model.context) for index in indices]
            right += _judge(model, examples, progress)
            cropped += sum(each.is_cropped for each in examples)
        results[task.label] = {
            "accuracy": right / count,
            "centered": (right / count - task.baseline) / (1 - task.baseline),
            "examples": count,
            "cropped": cropped,
        }
    return {
        "core": statistics.fmean(each["centered"] for each in results.values()),
        "tasks": results,
    }
