"""Small tokenizers of each kind that decoders use, and text that is hard for them."""

import functools
import json
import random
import struct
import subprocess
from pathlib import Path

import numpy as np
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from ncc._programs import find

ENGLISH = (Path(__file__).resolve().parents[2] / "LICENSE").read_text()
SPECIALS = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"]
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CASED = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+$|\s+(?!\S)|\s+"
)
BITS = [
    *SPECIALS,
    *"<mask> <pad> word tok <|im_ 's 'LL '\u017f 12345 3.14 \xb2 \xbd \u0663 ... ?! -- _".split(),
    *" \t\n\r\x0b\x00\x1c\x85\xa0\xad\u180e\u2003\u2028\u200b\u200d\u3000\ufeff\u2581\ufffd",
    *["  ", "   ", "\n\n", "\r\n", " \n", "e\u0301", "\u212b", "\ufb01", "\u1100\u1161\u11a8"],
    *["a\u0323\u0307", "a\u1df6\u0323", "\u32ff", "\U00011935\U00011930", "\xdf", "\u0130"],
    *"漢字かな한글Жук😀👩‍🔬\U0001e4d0\U00031350\U00011de0\U00011f50\U0001171e\u0cf3\U0010ffff",
]


def odd_text(draw: random.Random, pieces: int) -> str:
    words = ENGLISH[:3000].split()

    def piece() -> str:
        kind = draw.random()
        if kind < 0.35:
            return draw.choice(["", " "]) + draw.choice(words)
        if kind < 0.9:
            return draw.choice(BITS)
        return chr(draw.choice([draw.randrange(0xD800), draw.randrange(0xE000, 0x20000)]))

    return "".join(piece() for _ in range(pieces))


def _bytes(**options):
    return pre.ByteLevel(**{"add_prefix_space": False} | options)


def _split(pattern, *more):
    return pre.Sequence([pre.Split(Regex(pattern), "isolated"), *more, _bytes(use_regex=False)])


def _pieces(*more):
    return decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), *more]
    )


_BYTE_LEVEL = decoders.ByteLevel()
_STRIP = decoders.Strip(" ", 1, 0)
_FALLBACK = {"byte_fallback": True, "fuse_unk": True, "unk_token": "<unk>"}
_UNKNOWN = {"unk_token": "<unk>"}
# The normalizer, the pre-tokenizer, the decoder, the model's options and the post-processor.
KINDS = {
    "gpt2": (None, _bytes(), _BYTE_LEVEL, {}, None),
    "prefix-space": (None, _bytes(add_prefix_space=True), _BYTE_LEVEL, {}, "<s> $A </s>"),
    "digits": (None, pre.Sequence([pre.Digits(True), _bytes()]), _BYTE_LEVEL, {}, None),
    "llama3": (None, _split(LLAMA3), _BYTE_LEVEL, {"ignore_merges": True}, "<s> $A"),
    "qwen": (norm.NFC(), _split(LLAMA3.replace("{1,3}", "")), _BYTE_LEVEL, {}, None),
    "cased": (
        norm.NFKC(),
        _split(CASED, pre.Split(Regex(r"\p{Han}+"), "isolated")),
        None,
        {},
        None,
    ),
    "falcon": (
        None,
        pre.Sequence([pre.Punctuation("contiguous"), _bytes(), pre.Digits(False)]),
        _BYTE_LEVEL,
        {},
        None,
    ),
    "llama2": (
        norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]),
        None,
        _pieces(_STRIP),
        _FALLBACK,
        "<s> $A",
    ),
    "mistral": (None, pre.Metaspace("▁", "first", False), _pieces(_STRIP), _FALLBACK, "<s> $A"),
    "gemma": (
        norm.Replace(" ", "▁"),
        pre.Split(" ", "merged_with_previous"),
        _pieces(),
        _FALLBACK,
        "<s> $A",
    ),
    "metaspace": (
        norm.Sequence([norm.NFKD(), norm.Replace(Regex(" {2,}"), " ")]),
        pre.Metaspace(),
        decoders.Metaspace(),
        _UNKNOWN | {"fuse_unk": True},
        None,
    ),
    "words": (norm.NFD(), pre.Whitespace(), None, _UNKNOWN, None),
}


@functools.cache
def _trained(kind: str) -> str:
    normalizer, splitter, decoder, options, template = KINDS[kind]
    tokenizer = Tokenizer(models.BPE(**options))
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder = normalizer, splitter, decoder
    alphabet = pre.ByteLevel.alphabet() if "unk_token" not in options else []
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        special_tokens=SPECIALS,
        initial_alphabet=alphabet,
        limit_alphabet=300,
        show_progress=False,
    )
    draw = random.Random(0)
    lines = ENGLISH.splitlines() + [odd_text(draw, 20) for _ in range(300)]
    tokenizer.train_from_iterator(lines, trainer)
    if template:
        tokenizer.post_processor = processors.TemplateProcessing(
            single=template, special_tokens=[("<s>", 1), ("</s>", 2)]
        )
    file = json.loads(tokenizer.to_str())
    vocabulary = file["model"]["vocab"]
    if options.get("byte_fallback"):
        vocabulary |= {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256)}
    if options.get("ignore_merges"):
        del file["model"]["merges"][::3]
    return json.dumps(file)


def small_tokenizer(kind: str, with_flags: bool = False) -> Tokenizer:
    tokenizer = Tokenizer.from_str(_trained(kind))
    if with_flags:
        tokenizer.add_special_tokens(
            [AddedToken("<mask>", lstrip=True), AddedToken("<pad>", rstrip=True, normalized=True)]
        )
        tokenizer.add_tokens(
            [
                AddedToken("word", single_word=True),
                AddedToken("tok", normalized=False, lstrip=True, rstrip=True),
                AddedToken("tok<s>", normalized=False),
                AddedToken("\ufb01."),
                AddedToken("   "),
            ]
        )
    return tokenizer


def run(*arguments, program="ncc-run", stdin="", check=True):
    done = subprocess.run(
        [find(f"bin/{program}"), *map(str, arguments)], input=stdin, capture_output=True, text=True
    )
    assert (done.returncode == 0) == check, done.stderr
    return done.stdout if check else done.stderr


def write_records(records, path="data.jsonl"):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def stored_documents(data, tokenizer="tokenizer.json"):
    """The ids of each document in a token file, and whether each counts."""
    run("tokenizer", "encode", "--data", data, "--tokenizer", tokenizer, "-o", "data.tokens")
    file = Path("data.tokens").read_bytes()
    version, width, skipped = struct.unpack_from("<IIQ", file, 8)
    assert (version, width) == (2, 4)
    stored = np.frombuffer(file[24 + skipped : -40], "<u4")
    documents = np.split(stored, np.flatnonzero(stored >> 30 & 1))
    assert not documents[0].size
    return [((each & (1 << 30) - 1).tolist(), (each >> 31 == 0).tolist()) for each in documents[1:]]
