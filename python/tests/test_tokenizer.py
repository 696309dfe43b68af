"""Hugging Face's tokenizer.json against the `tokenizers` library, and ncc.Tokenizer."""

import json
import pickle
import random
import re
from pathlib import Path

import numpy as np
import pytest
from hf_tokenizers import (
    ENGLISH,
    KINDS,
    odd_text,
    run,
    small_tokenizer,
    stored_documents,
    write_records,
)
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

import ncc


def ours_of(theirs):
    theirs.save("tokenizer.json")
    return ncc.Tokenizer("tokenizer.json")


def assert_same(ours, theirs, count=150):
    draw = random.Random(1)
    for text in ["", " ", ENGLISH[:999], *(odd_text(draw, 1 + i % 40) for i in range(count))]:
        ids = theirs.encode(text).ids
        assert ours.encode(text) == ids, ascii(text)
        assert ours.decode(ids, False) == theirs.decode(ids, False), ascii(text)


@pytest.mark.parametrize("with_flags", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_ids_and_text_are_those_of_tokenizers(kind, with_flags):
    theirs = small_tokenizer(kind, with_flags)
    assert_same(ours_of(theirs), theirs)


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(
    "behavior", ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
)
def test_split_has_each_behavior(behavior, invert):
    theirs = small_tokenizer("mistral")
    for pattern in ("e", Regex(r"[e\s]"), Regex(r"\d*"), Regex(r"^\w|\W$|\h{2}")):
        theirs.pre_tokenizer = pre_tokenizers.Split(pattern, behavior, invert)
        assert_same(ours_of(theirs), theirs, 25)


@pytest.fixture(scope="module")
def characters():
    """All that is assigned, less the middle of the large blocks of ideographs and syllables."""
    skipped = [(0x3410, 0x4DB0), (0x4E10, 0x9FF0), (0xAC40, 0xD790), (0xD800, 0xF8F0)]
    skipped += [(0x13470, 0x143F0), (0x17010, 0x187F0), (0x20010, 0x2B730), (0x2B830, 0x2EBD0)]
    keep = np.ones(0x2FA20, bool)
    for low, high in skipped:
        keep[low:high] = False
    return "".join(map(chr, [*np.flatnonzero(keep), 0x31350, 0x323AF, 0x323B0, 0xE0100]))


def byte_tokenizer():
    """Its ids spell out whatever the earlier steps leave of a text."""
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(256)}
    return Tokenizer(models.BPE(vocabulary, [], byte_fallback=True))


def kept_text(theirs, text):
    return bytes(ours_of(theirs).encode(text)).decode()


@pytest.mark.parametrize(
    "name",
    [rf"\p{{{name}}}" for name in "L Lu Ll Lt Lm Lo M Mn Mc N Nd P S Z Cf Han Katakana".split()]
    + [r"\s", r"\w", r"[\w]", r"\d", r"\P{L}", r"[^\p{^N}]"],
)
def test_a_class_has_the_same_characters(name, characters):
    theirs = byte_tokenizer()
    theirs.normalizer = normalizers.Replace(Regex(f"(?:(?!{name})[\\s\\S])+"), "")
    assert kept_text(theirs, characters) == theirs.normalizer.normalize_str(characters)


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_normal_forms_are_those_of_the_same_unicode(form, characters):
    theirs = byte_tokenizer()
    theirs.normalizer = getattr(normalizers, form)()
    text = characters + "\u0323".join(characters[:0x3400] + characters[-0x9000:-0x1000])
    assert kept_text(theirs, text) == theirs.normalizer.normalize_str(text)


def test_punctuation_is_that_of_the_same_unicode(characters):
    theirs = byte_tokenizer()
    theirs.pre_tokenizer = pre_tokenizers.Punctuation("removed")
    words = theirs.pre_tokenizer.pre_tokenize_str(characters)
    assert kept_text(theirs, characters) == "".join(word for word, _ in words)


def split_at(pattern):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}


@pytest.mark.parametrize(
    "key, change, message",
    [
        ("model", {"type": "Unigram"}, 'the model "Unigram" is not supported'),
        ("model", {"type": "WordPiece"}, 'the model "WordPiece" is not supported'),
        ("model", {"dropout": 0.1}, '"dropout"'),
        ("model", {"end_of_word_suffix": "</w>"}, '"end_of_word_suffix"'),
        ("model", {"merges": ["a zzz"]}, 'zzz", which the vocabulary lacks'),
        ("model", {"vocab": {"a": -1}}, '"vocab" must hold a whole number'),
        ("model", {"ncc": {"version": 2}}, "version"),
        ("model", {"ncc": {"version": 1, "eos_token": "<x>"}}, 'eos_token "<x>" is not a token'),
        ("normalizer", {"type": "Lowercase"}, 'the normalizer "Lowercase" is not supported'),
        ("pre_tokenizer", {"type": "UnicodeScripts"}, '"UnicodeScripts"'),
        ("pre_tokenizer", split_at(r"\p{Greek}"), r"\p{Greek}"),
        ("pre_tokenizer", split_at(r"a\b"), r'"\b" in a pattern'),
        ("pre_tokenizer", split_at("(a"), "is invalid"),
        ("decoder", {"type": "CTC"}, 'the decoder "CTC"'),
        ("post_processor", {"type": "BertProcessing"}, '"BertProcessing"'),
    ],
)
def test_what_cannot_be_matched_is_refused_by_name(key, change, message):
    file = json.loads(small_tokenizer("gpt2").to_str())
    file[key] = (file[key] or {}) | change
    Path("tokenizer.json").write_text(json.dumps(file))
    with pytest.raises(ncc.Error, match="tokenizer.json: .*" + re.escape(message)):
        ncc.Tokenizer("tokenizer.json")


def printed_ids(*data):
    line = run("tokenizer", "encode", "--data", *data, "--tokenizer=tokenizer.json", "--print-ids")
    return json.loads(f"[{line}]")


@pytest.mark.parametrize("kind", ["prefix-space", "llama3", "llama2", "mistral"])
def test_a_long_file_has_the_ids_of_its_whole_text(kind):
    theirs = small_tokenizer(kind)
    theirs.save("tokenizer.json")
    text = ENGLISH * (200_000 // len(ENGLISH))
    Path("long.txt").write_text(text)
    assert printed_ids("long.txt") == theirs.encode(text).ids


def test_a_file_is_not_cut_inside_a_token():
    theirs = small_tokenizer("gpt2")
    theirs.add_tokens(["a b."])
    theirs.save("tokenizer.json")
    Path("long.txt").write_text("a b." * 20_000)
    assert printed_ids("long.txt") == [theirs.token_to_id("a b.")] * 20_000


@pytest.mark.parametrize("kind", ["gpt2", "llama2"])
def test_bytes_that_are_not_utf8_are_kept(kind):
    ours = ours_of(small_tokenizer(kind))
    assert ours.decode(ours.encode("one\udcff two<s>\udce2")) == "one\ufffd two<s>\ufffd"


@pytest.mark.parametrize(
    "kind, beside, end",
    [
        ("gpt2", {}, [2]),
        ("llama3", {}, [2]),
        ("prefix-space", {}, []),
        ("gpt2", {"tokenizer_config.json": {"eos_token": {"content": "<|im_end|>"}}}, [4]),
        ("gpt2", {"generation_config.json": {"eos_token_id": [3, 4]}}, [3]),
    ],
)
def test_each_document_ends_with_the_end_of_text_once(kind, beside, end):
    theirs = small_tokenizer(kind)
    theirs.save("tokenizer.json")
    for name, settings in beside.items():
        Path(name).write_text(json.dumps(settings))
    texts = ["One.", "Two </s> and <s> more", "Three"]
    expected = [theirs.encode(text).ids + end for text in texts]
    documents = stored_documents(write_records(texts))
    assert documents == [(ids, [True] * len(ids)) for ids in expected]
    assert printed_ids("data.tokens") == sum(expected[:2], []) + theirs.encode("Three").ids


def test_a_token_file_serves_any_tokenizer_of_its_vocabulary():
    small_tokenizer("gpt2").save("tokenizer.json")
    ids = stored_documents(write_records(["Some text"]))[0][0]
    file = json.loads(Path("tokenizer.json").read_text())
    file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    del file["model"]["type"], file["pre_tokenizer"]["use_regex"]
    file["normalizer"] = {"type": "NFC"}
    Path("tokenizer.json").write_text(json.dumps(file))
    assert printed_ids("data.tokens") == ids[:-1]
    small_tokenizer("digits").save("other.json")
    command = "tokenizer encode --data data.tokens --tokenizer other.json --print-ids"
    assert "another tokenizer" in run(*command.split(), check=False)


def test_decode_undoes_encode():
    ours = ours_of(small_tokenizer("mistral"))
    ids = ours.encode("Some text</s>")
    assert (ids[0], ids[-1], ours.end_ids) == (1, 2, [2])
    assert ours.encode("Some text</s>", add_special_tokens=False) == ids[1:]
    assert pickle.loads(pickle.dumps(ours)).decode(np.array(ids)) == "Some text</s>"
    assert ours.decode([ours.vocab_size, *ids[1:-1]]) == "Some text"
    assert ours.decode(ids, skip_special_tokens=True) == "Some text"
    with pytest.raises(ncc.Error, match="-100 is not a token id"):
        ours.decode([-100])


def test_it_reads_nccs_own_file(text):
    run("tokenizer", "train", "--data", text, "--vocab-size=300", "-o", "tokenizer.json")
    ours = ncc.Tokenizer(".")
    sample = "the License <|bos|> 漢\0"
    ids = printed_ids(write_records([sample]))
    assert ours.encode(sample, add_special_tokens=True) == ids
    assert ours.encode(sample) == ids[1:]
    assert (ours.decode(ids), ours.vocab_size) == ("<|bos|>" + sample, 300)


@pytest.mark.download
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"])
def test_a_published_tokenizer_gives_the_same_ids(name):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download(name, "tokenizer.json")
    assert_same(ncc.Tokenizer(path), Tokenizer.from_file(path), 1000)
