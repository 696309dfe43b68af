#!/usr/bin/env python3
"""From a text and some chats to a served chat model, by the stages of nanochat.

    examples/pipeline.py --text stories.txt --chats chats.jsonl --out mine

Each stage is one command, which is shown as it starts. docs/evaluation.md says what each leaves.
"""

import argparse
import dataclasses
import json
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ncc

STARTED = time.monotonic()
# The compiler of a build folder, or else the one that came with the package.
NCC = shutil.which("ncc", path=f"{os.environ.get('NCC_PREFIX', sys.prefix)}/bin") or "ncc"


@dataclasses.dataclass
class Size:
    #: At most.
    vocabulary: int
    #: Changes to the preset `runcpu`.
    settings: dict[str, float]
    chat_steps: int
    rl: dict[str, int]


def shape(layers: int, width: int, heads: int, length: int, rows: int) -> dict[str, float]:
    """With rates that suit a run of a few hundred steps."""
    sizes = dict(n_layer=layers, n_embd=width, n_head=heads, n_kv_head=heads, sequence_len=length)
    rates = dict(embedding_lr=0.1, unembedding_lr=0.004, matrix_lr=0.01, weight_decay=0.05)
    return {**sizes, "batch_size": rows, **rates}


SIZES = {
    "tiny": Size(
        vocabulary=400,
        settings=shape(1, 32, 1, 64, 8) | {"total_steps": 60, "warmup_steps": 5},
        chat_steps=150,
        rl={"steps": 20, "questions": 8, "samples": 8},
    ),
    "small": Size(
        vocabulary=2048,
        settings=shape(4, 128, 2, 512, 8) | {"total_steps": 400, "warmup_steps": 20},
        chat_steps=200,
        rl={"steps": 20, "questions": 16, "samples": 8},
    ),
    "runcpu": Size(32768, {}, chat_steps=1500, rl={"steps": 100, "questions": 16, "samples": 16}),
}


def announce(stage: str, words: Iterable[object]) -> list[str]:
    command = [str(word) for word in words]
    minutes, seconds = divmod(round(time.monotonic() - STARTED), 60)
    print(f"\n== {minutes}:{seconds:02} {stage}\n$ {shlex.join(command)}", flush=True)
    return command


def run(stage: str, *words: object, output: Path | None = None) -> None:
    done = subprocess.run(announce(stage, words), stdout=subprocess.PIPE if output else None)
    if done.returncode != 0:
        sys.exit(f"pipeline: {stage} failed")
    if output:
        output.write_bytes(done.stdout)
        print(done.stdout.decode(), end="")


def write_lines(path: Path, records: Iterable[object]) -> Path:
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_documents(path: Path) -> list[Any]:
    """JSON Lines, or plain text that is parted by <|endoftext|>, by blank lines or by lines."""
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    for separator in (r"<\|endoftext\|>", r"\n\s*\n", r"\n"):
        documents = [part.strip() for part in re.split(separator, text) if part.strip()]
        if len(documents) >= 20:
            break
    return documents


def hold_out(text: Path, out: Path) -> tuple[Path, Path]:
    """The last twentieth of the documents, up to 1000, are for validation."""
    try:
        documents = read_documents(text)
    except ValueError as error:
        sys.exit(f"pipeline: {text} is not UTF-8 text or JSON Lines: {error}")
    if len(documents) < 20:
        sys.exit(f"pipeline: {text} needs at least 20 documents, paragraphs or lines")
    held = min(max(len(documents) // 20, 2), 1000)
    out.mkdir(parents=True, exist_ok=True)
    return (
        write_lines(out / "train.jsonl", documents[:-held]),
        write_lines(out / "val.jsonl", documents[-held:]),
    )


def write_sums(out: Path, tokenizer: ncc.Tokenizer) -> tuple[Path, Path]:
    """Chats that show the task, since RL can only reward what happens at times, and RL's own.

    Half of the chats use the calculator. A small model cannot add, so RL teaches it to always do so.
    """
    has_calculator = "<|python_start|>" in tokenizer.decode(range(tokenizer.vocab_size), False)
    pairs = [(a, b) for a in range(10, 100) for b in range(10, 100)]
    random.Random(0).shuffle(pairs)
    chats, tasks = [], []
    for index, (a, b) in enumerate(pairs):
        question = f"What is {a}+{b}?"
        parts = (
            [("python", f"{a}+{b}"), ("python_output", a + b)]
            if has_calculator and index % 2
            else []
        )
        answer = [{"type": kind, "text": str(text)} for kind, text in [*parts, ("text", a + b)]]
        chats.append(
            [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        )
        tasks.append({"question": question, "answer": a + b})
    half = len(pairs) // 2
    return (
        write_lines(out / "sums.jsonl", ({"messages": chat} for chat in chats[:half])),
        write_lines(out / "tasks.jsonl", tasks[half:]),
    )


def serve(model: Path, port: int | None, threads: list[str]) -> None:
    """Asks the server one question. With a port of the user's, it then stays up."""
    command = announce("serving", [NCC, "serve", model, "--port", port or 0, *threads])
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        try:
            for line in server.stderr:
                print(line, end="", flush=True)
                if found := re.match(r"Serving .* at (http://\S+),", line):
                    break
            else:
                sys.exit("pipeline: serving failed")
            question = "What is 12+34?"
            chat = {"messages": [{"role": "user", "content": question}], "max_tokens": 32}
            request = urllib.request.Request(
                f"{found[1]}/chat/completions",
                json.dumps(chat | {"model": model.name, "temperature": 0}).encode(),
                {"Content-Type": "application/json"},
            )
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                request
            ) as reply:
                answer = json.load(reply)["choices"][0]["message"]["content"]
            print(f"user: {question}\nassistant: {answer}", flush=True)
            if port:
                sys.stderr.writelines(server.stderr)
        finally:
            server.terminate()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--text", type=Path, required=True, help="plain text or JSON Lines, to pretrain on")
    add("--chats", type=Path, required=True, help="JSON Lines, to fine-tune on")
    add("--out", type=Path, required=True, help="a new folder")
    add("--size", choices=SIZES, default="small", help="small takes minutes, and runcpu hours")
    add("--base", type=Path, help="a checkpoint to start from; --text then only evaluates it")
    add("--core", type=Path, help="a bundle, to compute CORE on")
    add("--port", type=int, help="go on serving at this port, until Ctrl-C")
    add("--threads", type=int)
    options = parser.parse_args()
    for path in (options.text, options.chats, options.base, options.core):
        if path and not path.exists():
            parser.error(f"there is no {path}")
    if options.out.exists() and (options.out.is_file() or any(options.out.iterdir())):
        parser.error(f"{options.out} is not a new folder")
    return options


def main() -> None:
    options = parse_options()
    out, size, base = options.out.absolute(), SIZES[options.size], options.base
    threads = [f"--threads={options.threads}"] if options.threads else []
    train, val = hold_out(options.text, out)

    if not base:
        base, vocabulary = out / "base", out / "tokenizer.json"
        limit = f"--vocab-size={size.vocabulary}"
        run("tokenizer", NCC, "tokenizer", "train", "--data", train, limit, "-o", vocabulary)
        settings = size.settings | {"vocab_size": ncc.Tokenizer(vocabulary).vocab_size}
        flags = [f"--set={key}={value}" for key, value in settings.items()]
        flags += [f"--tokenizer={vocabulary}", "--pack", "--sample-tokens=48", *threads]
        run(
            "pretraining",
            NCC,
            "train",
            "runcpu",
            "--data",
            train,
            "--val",
            val,
            "--out",
            base,
            *flags,
        )

    flags = [f"--bpb={val}", *([f"--core={options.core}"] if options.core else []), *threads]
    run(
        "evaluation", sys.executable, "-m", "ncc.evaluation", base, *flags, output=out / "eval.json"
    )

    sums, tasks = write_sums(out, ncc.Tokenizer(ncc.checkpoint.find(base)))
    flags = [f"--set=total_steps={size.chat_steps}", "--sample-tokens=0", *threads]
    run(
        "fine-tuning",
        NCC,
        "train",
        base,
        "--data",
        sums,
        options.chats,
        "--out",
        out / "chat",
        *flags,
    )

    flags = [f"--{key}={value}" for key, value in size.rl.items()]
    flags += [f"--tasks={tasks}", "--max-tokens=20", *threads]
    script = Path(__file__).with_name("rl.py")
    run("RL", sys.executable, script, out / "chat", "--out", out / "rl", *flags)

    serve(out / "rl", options.port, threads)
    announce("done; to talk to the model:", [NCC, "sample", out / "rl", "--chat"])


if __name__ == "__main__":
    try:
        main()
    except (ncc.Error, OSError) as error:
        sys.exit(f"pipeline: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
