import json
import math
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ncc
from ncc._programs import run_compiler
from ncc.evaluation import Task, read_documents
from ncc.evaluation.cli import main
from ncc.evaluation.tasks import example_of

CONTEXT = 48
TASKS = {
    "choice": ("multiple_choice", 1, "\nA: ", 25),
    "schema": ("schema", 0, " ", 50),
    "next": ("language_modeling", 1, " ", 0),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("evaluated")
    sizes = f"n_layer=1 n_embd=32 n_head=1 n_kv_head=1 sequence_len={CONTEXT} batch_size=16"
    rates = "vocab_size=500 total_steps=300 matrix_lr=0.02 embedding_lr=0.1 unembedding_lr=0.008"
    run_compiler(["tokenizer", "train", "--data", text, "--vocab-size=500", "-o", folder / "bpe"])
    run_compiler(
        ["train", "runcpu", "--data", text, "--val", text, "--out", folder / "run", "--threads=1"]
        + [f"--set={each}" for each in f"{sizes} {rates}".split()]
        + [f"--tokenizer={folder / 'bpe'}", "--sample-tokens=0"]
    )
    return folder / "run"


@pytest.fixture(scope="module")
def tokenizer(run):
    return ncc.Tokenizer(ncc.checkpoint.find(run))


@pytest.fixture(scope="module")
def logprobs(run):
    """Of every token after each position, by one whole `forward`."""
    model = ncc.compile(run, entries=["forward"], batch_size=1, threads=1)

    def compute(ids):
        logits = model.forward(tokens=[ids + [0] * (CONTEXT - len(ids))])["logits"][0].astype(float)
        return logits - np.log(np.exp(logits).sum(-1, keepdims=True))

    return compute


@pytest.fixture
def items(text):
    """Writes a bundle."""
    words, draw = text.read_text().split(), random.Random(0)
    items = {label: [] for label in TASKS}
    for _ in range(60):
        at, gold = draw.randrange(20, len(words)), draw.randrange(2)
        before, word = " ".join(words[at - draw.randrange(2, 12) : at]), words[at]
        choices = [" ".join(draw.sample(words, draw.randrange(1, 3))) for _ in range(3)]
        contexts = [" ".join(draw.sample(words, 3)) + "."]
        choices.insert(gold, word)
        contexts.insert(gold, before)
        items["choice"].append({"query": before, "choices": choices, "gold": gold})
        items["schema"].append({"context_options": contexts, "continuation": word, "gold": gold})
        items["next"].append({"context": f" {before} ", "continuation": word})
    Path("bundle/eval_data").mkdir(parents=True)
    yaml, table = "icl_tasks:\n", "\ufeffEval Task,Random baseline\r\n"
    for label, (kind, shots, delimiter, baseline) in TASKS.items():
        yaml += f"- label: {label}\n  dataset_uri: {label}.jsonl\n  num_fewshot: [{shots}]\n"
        yaml += f"  icl_task_type: {kind}\n"
        yaml += f"  continuation_delimiter: {json.dumps(delimiter)}\n" * (delimiter != " ")
        table += f"{label},{baseline}\r\n"
        lines = [json.dumps(item) + "\n" for item in items[label]]
        Path(f"bundle/eval_data/{label}.jsonl").write_text("".join(lines))
    Path("bundle/core.yaml").write_text(yaml)
    Path("bundle/eval_meta_data.csv").write_text(table, encoding="utf-8")
    return items


def plainly_right(label, data, index, tokenizer, logprobs):
    _, shots, delimiter, _ = TASKS[label]

    def texts(item):
        if label == "choice":
            return [item["query"] + delimiter + each for each in item["choices"]]
        if label == "schema":
            return [each + delimiter + item["continuation"] for each in item["context_options"]]
        return [item["context"].strip() + delimiter + item["continuation"]]

    item, others = data[index], data[:index] + data[index + 1 :]
    shown = random.Random(1234 + index).sample(others, shots)
    opening = "".join(texts(each)[each.get("gold", 0)] + "\n\n" for each in shown)
    rows = [tokenizer.encode(opening + each, True) for each in texts(item)]
    if label == "next":
        counts = [len(rows[0]) - len(tokenizer.encode(opening + item["context"].strip(), True))]
    else:
        ordered = rows if label == "choice" else [row[::-1] for row in rows]
        shared = [len(set(column)) for column in zip(*ordered)] + [2]
        same = next(at for at, kinds in enumerate(shared) if kinds > 1)
        counts = [len(row) - same if label == "choice" else same for row in rows]
    losses = []
    for row, count in zip(rows, counts):
        row = row[-CONTEXT:]
        table = logprobs(row)[len(row) - count - 1 : len(row) - 1]
        if label == "next":
            return table.argmax(-1).tolist() == row[-count:]
        losses.append(-table[range(count), row[-count:]].mean() if count else math.inf)
    return np.argmin(losses) == item["gold"]


def evaluate(capsys, *words):
    assert main([*map(str, words), "--threads=1"]) == 0
    output = capsys.readouterr()
    assert "100%" in output.err
    return json.loads(output.out)


def test_core_and_bits_per_byte_are_those_of_a_plain_computation(
    run, items, tokenizer, logprobs, text, capsys
):
    documents = text.read_text().split("\n\n")
    Path("val.jsonl").write_text("".join(json.dumps(each) + "\n" for each in documents))
    bundle = shutil.make_archive("eval_bundle", "zip", "bundle")
    rows = 40
    options = ["--max-per-task=50", "--bpb", "val.jsonl", f"--max-tokens={rows * CONTEXT + 5}"]
    got = evaluate(capsys, run, "--core", bundle, *options)

    centered = []
    for label, data in items.items():
        random.Random(1337).shuffle(data)
        right = np.mean(
            [plainly_right(label, data[:50], i, tokenizer, logprobs) for i in range(50)]
        )
        assert 0 < right < 1
        assert got["tasks"][label]["accuracy"] == right
        centered.append((100 * right - TASKS[label][3]) / (100 - TASKS[label][3]))
    assert got["core"] == pytest.approx(np.mean(centered))
    assert got["tasks"]["choice"]["cropped"] > 0

    waiting, nats, size = [], 0, 0
    for _ in range(rows):
        row = []
        while room := CONTEXT + 1 - len(row):
            while len(waiting) < 1000:
                waiting += [tokenizer.encode(each, True) for each in documents]
            fitting = [each for each in waiting if len(each) <= room]
            taken = max(fitting, key=len) if fitting else min(waiting, key=len)
            waiting.remove(taken)
            row += taken[:room]
        for table, target in zip(logprobs(row[:-1]), row[1:]):
            length = len(tokenizer.decode([target], True))
            nats, size = nats - table[target] * (length > 0), size + length
    assert (got["bpb_tokens"], got["bpb_bytes"]) == (rows * CONTEXT, size)
    assert got["bpb"] == pytest.approx(nats / size / math.log(2), rel=1e-5)


@pytest.mark.parametrize(
    "file, old, new, message",
    [
        ("core.yaml", "type: schema", "type: essay", "task schema has the type 'essay'"),
        ("core.yaml", "[0]", "[60]", "takes 60 shots, so needs more than 60 examples"),
        ("core.yaml", "[0]", "[0", "is not YAML"),
        ("core.yaml", "next.jsonl", "gone.jsonl", "there is no bundle/eval_data/gone.jsonl"),
        ("eval_meta_data.csv", "next", "last", "no random baseline for next"),
        ("eval_data/choice.jsonl", '"gold": 1', '"gold": 4', "'gold' must be the index"),
        ("eval_data/next.jsonl", '"context"', '"text"', "next.jsonl:1 has no text 'context'"),
    ],
)
def test_a_bad_bundle_is_refused(run, items, capsys, file, old, new, message):
    path = Path("bundle", file)
    path.write_text(path.read_text().replace(old, new))
    assert main([str(run), "--core", "bundle"]) == 1
    assert message in capsys.readouterr().err


def test_one_long_document_is_not_scored_by_its_start(run, text, capsys):
    tokenizer = ncc.checkpoint.find(run) / "tokenizer.json"
    run_compiler(["tokenizer", "encode", "--data", text, "--tokenizer", tokenizer, "-o", "ids"])
    assert main([str(run), "--bpb", "ids", "--threads=1"]) == 1
    assert "split them with --separator" in capsys.readouterr().err


def test_a_hugging_face_tokenizer_that_adds_nothing_still_starts_at_a_bos():
    from tokenizers import Tokenizer, models

    theirs = Tokenizer(models.BPE({"a": 0, "b": 1}, []))
    theirs.add_special_tokens(["<|endoftext|>"])
    theirs.save("tokenizer.json")
    tokenizer = ncc.Tokenizer("tokenizer.json")
    Path("val.jsonl").write_text('"ab"\n"b"\n')
    assert [each.tolist() for each in read_documents(["val.jsonl"], tokenizer)] == [
        [2, 0, 1],
        [2, 1],
    ]
    task = Task(
        "t", "multiple_choice", 0, "", 0, [{"query": "a", "choices": ["a", "b"], "gold": 0}]
    )
    assert example_of(task, 0, tokenizer, 8).sequences == [[2, 0, 0], [2, 0, 1]]


def test_the_logged_rate_and_norm_are_the_steps_own(run, model, batch):
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    rates = [lines[step]["learning_rate"] for step in (0, 50, 299)]
    assert rates == pytest.approx([0.02 / 40, 0.02, 0.02 * (0.05 + 0.95 / 195)])

    nanochat = ncc.compile(run, entries=["grad", "train_step"], threads=1)
    ids = np.random.default_rng(0).integers(500, size=(2, 16, CONTEXT))
    for each, inputs in ((model, batch), (nanochat, {"tokens": ids[0], "targets": ids[1]})):
        gradients = [value for name, value in each.grad(**inputs).items() if name != "loss"]
        norm = math.hypot(*map(np.linalg.norm, gradients))
        assert each.train_step(**inputs)["grad_norm"] == pytest.approx(norm, rel=1e-4)


def test_the_recipe_ends_with_a_served_model(root, text, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(ncc.__file__).parents[1]))
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    Path("chats.jsonl").write_text((json.dumps({"messages": chat}) + "\n") * 20)
    options = f"--text {text} --chats chats.jsonl --out out --size tiny --threads 1".split()
    printed = subprocess.check_output([sys.executable, root / "examples/pipeline.py", *options])
    assert json.loads(Path("out/eval.json").read_text())["bpb"] < 4.5
    rewards = list(map(float, re.findall(rb"step \d+ reward (\S+)", printed)))
    assert np.mean(rewards[-4:]) > np.mean(rewards[:4]) + 0.1
    assert re.search(rb"\nassistant: .*46\n", printed)
