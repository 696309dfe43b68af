#!/usr/bin/env python3
"""Compares ncc's BPE with tiktoken's, in ids and in speed. Needs `pip install tiktoken`.

    scripts/compare_tiktoken.py TOKENIZER.json TEXT...

Ids are compared on the texts, on every Unicode character, and on random mixtures of hard cases.
Speed is CPU time on one thread. ncc's is that of the whole command, with reading and writing.
"""

import base64
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tiktoken

NCC_RUN = Path(__file__).resolve().parent.parent / "build/bin/ncc-run"
PATTERN = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,2}| ?[^\s\p{L}\p{N}]++[\r\n]*"
    r"|\s*[\r\n]|\s+(?!\S)|\s+"
)
HARD = [
    *["the", " The", "'s", "'LL", "'\u017f", "7", "\u0663", "\u00bd", "!", "...", "<|bos|>", "\0"],
    *[" ", "\t", "\n", "\r\n", "\r", "\x85", "\xa0", "\u180e", "\u2028", "\u3000", "\ufeff"],
    *["e\u0301", "\u0915\u093f", "\u6f22\u5b57", "\ud55c", "\U00031350", "\U0001f30d"],
    "\U0001f469\u200d\U0001f4bb",
]


def mixture(chance: random.Random) -> str:
    parts = chance.choices(HARD, k=chance.randint(1, 30))
    return "".join(part * chance.choice([1, 1, 1, 1, 2, 3, 101]) for part in parts)


def encode(tokenizer: str, data: Path, *options: str) -> str:
    command = [str(NCC_RUN), "tokenizer", "encode", "--tokenizer", tokenizer, "--data", str(data)]
    done = subprocess.run([*command, "--threads", "1", *options], check=True, capture_output=True)
    return done.stdout.decode()


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def peer_of(tokenizer: str) -> tiktoken.Encoding:
    tokens = json.loads(Path(tokenizer).read_text())["tokens"]
    ranks = {base64.b64decode(token): rank for rank, token in enumerate(tokens)}
    return tiktoken.Encoding("ncc", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens={})


def compare(name: str, folder: Path, tokenizer: str, documents: list[str]) -> None:
    lines = folder / "documents.jsonl"
    lines.write_text("".join(json.dumps(document) + "\n" for document in documents))
    ours = json.loads("[" + encode(tokenizer, lines, "--print-ids") + "]")
    peer = peer_of(tokenizer)
    if ours != [id for each in documents for id in [peer.n_vocab, *peer.encode_ordinary(each)]]:
        sys.exit(f"{name}: the ids differ")
    print(f"{name}: {len(ours):,} equal ids")


def compare_characters(folder: Path) -> None:
    """Any byte merges with an a, a 1 or a ! in the same word, which shows its character's class."""
    pieces = [bytes([*first, byte]) for first in [b"", b"a", b"1", b"!"] for byte in range(256)]
    tokens = [base64.b64encode(piece).decode() for piece in pieces]
    path = folder / "classes.json"
    header = {"format": "ncc-tokenizer", "version": 1, "kind": "bpe"}
    path.write_text(json.dumps({**header, "tokens": tokens}))
    characters = (chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000)
    text = "".join(f"a{c}\n1{c}\n!{c}\n" for c in characters)
    compare("every character", folder, str(path), [text])


def main(folder: Path, tokenizer: str, paths: list[str]) -> None:
    text = "".join(Path(path).read_text(encoding="utf-8-sig") for path in paths)
    chance = random.Random(0)
    compare("the texts", folder, tokenizer, [text])
    compare("mixtures", folder, tokenizer, [mixture(chance) for _ in range(5000)])
    compare("long runs", folder, tokenizer, [part * 50000 + "x" for part in " 7\n!a"])
    compare_characters(folder)

    peer = peer_of(tokenizer)
    plain = folder / "text.txt"
    plain.write_text(text, encoding="utf-8")
    ours, theirs = [], []
    for _ in range(5):
        start = children_seconds()
        encode(tokenizer, plain, "-o", str(folder / "text.tokens"))
        ours.append(children_seconds() - start)
        start = time.process_time()
        peer.encode_ordinary(text)
        theirs.append(time.process_time() - start)
    for name, seconds in [("ncc", ours), ("tiktoken", theirs)]:
        print(f"{name}: {plain.stat().st_size / statistics.median(seconds) / 1e6:.1f} MB/s")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), sys.argv[1], sys.argv[2:])
