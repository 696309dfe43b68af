import json
import os
import pickle
from pathlib import Path

import h5py
import numpy as np
import pyarrow
import pytest
from pyarrow import parquet

import ncc
from ncc import checkpoint
from ncc._programs import run_compiler
from ncc.convert import data
from ncc.convert.cli import main
from ncc.convert.tokenizers import Tokenizer

SAMPLE = "We'll have 12345 🌍 大家好\r\n  e\u0301  <|bos|>"
SMALL = dict(
    model="nanochat",
    sequence_len=16,
    vocab_size=329,
    n_layer=2,
    n_head=2,
    n_kv_head=1,
    n_embd=32,
    batch_size=2,
)


def convert(line):
    assert main(line.split()) == 0


@pytest.fixture
def refuses(capsys):
    def check(line, message):
        assert main(line.split()) == 1
        assert message in capsys.readouterr().err
        assert not [name for name in os.listdir() if name == "out" or name.startswith(".ncc")]

    return check


@pytest.fixture(scope="module")
def bpe(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("bpe") / "tokenizer.json"
    run_compiler(["tokenizer", "train", "--data", text, "--vocab-size=329", "-o", path])
    return path


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_tokenizer_round_trip_gives_tiktokens_ids(bpe):
    convert(f"export-tokenizer {bpe} -o tokenizer.pkl")
    convert("import-tokenizer . -o again.json")
    assert Tokenizer.read("again.json") == Tokenizer.read(bpe)
    encoding = pickle.loads(Path("tokenizer.pkl").read_bytes())
    Path("sample.jsonl").write_text(json.dumps({"text": SAMPLE}))
    ids = run_compiler(
        "tokenizer encode --data sample.jsonl --tokenizer again.json --print-ids".split()
    )
    assert json.loads(f"[{ids}]") == [
        encoding.encode_single_token("<|bos|>"),
        *encoding.encode_ordinary(SAMPLE),
    ]
    assert encoding.encode_single_token("<|output_end|>") == 328


def test_a_pickle_runs_nothing(refuses):
    Path("trap.pkl").write_bytes(pickle.dumps(Trap()))
    refuses("import-tokenizer trap.pkl -o out", "mkdir, which is not allowed")
    assert not os.path.exists("sprung")


def test_other_tokenizers_are_refused(bpe, refuses):
    good = Tokenizer.read(bpe).pickled()
    for spoilt, message in [
        (good.replace(b"{1,2}", b"{1,3}"), "another pattern"),
        (good.replace(b"<|bos|>", b"<|eos|>"), "nine special tokens"),
        (good[:500], "not a pickled"),
        (pickle.dumps([1]), "holds no tiktoken.Encoding"),
    ]:
        Path("in.pkl").write_bytes(spoilt)
        refuses("import-tokenizer in.pkl -o out", message)


def test_parquet_shards(bpe, refuses):
    os.mkdir("shards")
    for name, texts in (("b", ["held out"]), ("a", [SAMPLE, None, "", "two\u2028lines"])):
        parquet.write_table(
            pyarrow.table({"text": texts}), f"shards/{name}.parquet", row_group_size=2
        )
    convert("parquet shards -o text")
    lines = Path("text/train/a.jsonl").read_bytes().splitlines()
    assert [json.loads(line)["text"] for line in lines] == [SAMPLE, "two\u2028lines"]
    convert(f"parquet shards/b.parquet shards/a.parquet -o tokens --tokenizer {bpe}")
    assert "held out" in run_compiler(["tokenizer", "decode", "tokens/val/b.tokens"])
    assert sorted(map(str, Path("tokens").rglob("*.*"))) == [
        "tokens/train/a.tokens",
        "tokens/val/b.tokens",
    ]

    refuses("parquet shards -o text", "exists already")
    for table, message in (({"body": ["x"]}, "no column 'text'"), ({"text": [1]}, "not strings")):
        parquet.write_table(pyarrow.table(table), "shards/c.parquet")
        refuses("parquet shards -o out", message)
    Path("shards/c.parquet").write_text("text")
    refuses("parquet shards -o out", "cannot read shards/c.parquet")


def test_parquet_chats_beside_text(bpe, capsys):
    chat = [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]
    table = pyarrow.table({"text": ["x", None, None], "messages": [None, chat, None]})
    parquet.write_table(table, "a.parquet")
    convert(f"parquet a.parquet -o out --tokenizer {bpe}")
    assert "skipped rows with no text: 1" in capsys.readouterr().err
    assert run_compiler(["tokenizer", "decode", "out/train/a.tokens"]) == (
        "<|bos|>x<|bos|><|user_start|>q<|user_end|><|assistant_start|>a<|assistant_end|>"
    )


def write_hdf5(ids, name="tokens"):
    with h5py.File("in.h5", "w") as file:
        file[name] = np.asarray(ids)


def test_hdf5_keeps_ids(bpe, text, monkeypatch):
    monkeypatch.setattr(data, "CHUNK_TOKENS", 1000)
    for options in ([], ["--tokenizer", str(bpe)]):
        ids = run_compiler(["tokenizer", "encode", "--data", text, "--print-ids", *options])
        write_hdf5(json.loads(f"[{ids}]"))
        convert(f"hdf5 in.h5 -o {len(options)}.tokens {' '.join(options)}")
        run_compiler(["tokenizer", "encode", "--data", text, "-o", "own.tokens", *options])
        # All but the checksum is as ncc writes it.
        assert (
            Path(f"{len(options)}.tokens").read_bytes()[:-8] == Path("own.tokens").read_bytes()[:-8]
        )


def test_hdf5_characters(monkeypatch):
    monkeypatch.setattr(data, "CHUNK_TOKENS", 4)
    vocabulary = {"<pad>": 0, "<bos>": 1, "<eos>": 2, "é": 3, "a": 4}
    Path("vocab.json").write_text(json.dumps(vocabulary), encoding="utf-8-sig")
    write_hdf5([1, 4, 3, 2, 1, 0, 4])
    convert("hdf5 in.h5 -o out --vocab vocab.json")
    assert np.frombuffer(Path("out").read_bytes()[-52:-40], "<u2").tolist() == [3, 0, 1, 3, 2, 0]
    assert run_compiler(["tokenizer", "decode", "out"]) == "<|bos|>aé<|bos|>\ufffda"


def test_bad_hdf5(refuses, text):
    for ids, name, message in [
        ([1, 256], "tokens", "the id 256, outside 0 to 255; say what"),
        ([-1], "tokens", "the id -1"),
        ([1.5], "tokens", "must hold integers"),
        ([1], "ids", "no dataset 'tokens', only ['ids']"),
    ]:
        write_hdf5(ids, name)
        refuses("hdf5 in.h5 -o out", message)
    refuses(f"hdf5 {text} -o out", "not an HDF5 file")


def test_only_nanochat_is_exported(model, refuses):
    model.save("run")
    refuses("export run -o out", "of the family nanochat-jax")


@pytest.fixture(scope="module")
def run(tmp_path_factory, bpe, text):
    folder = tmp_path_factory.mktemp("nanochat")
    (folder / "config.json").write_text(json.dumps(SMALL))
    options = "--set total_steps=12 --set warmup_steps=1 --sample-tokens 0 --threads 1".split()
    run_compiler(
        [
            "train",
            folder / "config.json",
            "--data",
            text,
            "--tokenizer",
            bpe,
            "--out",
            folder / "run",
            *options,
        ]
    )
    return folder / "run"


def test_checkpoint_round_trip_gives_the_same_logits(run, bpe, capsys):
    convert(f"export {run} -o base/base_checkpoints/d2")
    assert capsys.readouterr().err == ""
    meta = json.loads(Path("base/base_checkpoints/d2/meta_000012.json").read_text())
    architecture = {key: SMALL[key] for key in SMALL.keys() - {"model", "batch_size"}}
    inherited = meta.pop("user_config")
    assert [inherited[f"{key}_lr"] for key in ("embedding", "unembedding", "matrix")] == [
        0.3,
        0.008,
        0.02,
    ]
    assert meta == {
        "step": 12,
        "model_config": architecture | {"window_pattern": "SSSL"},
        "max_seq_len": 16,
        "device_batch_size": 2,
        "total_batch_size": 32,
    }
    os.mkdir("base/tokenizer")
    os.rename("base/base_checkpoints/d2/tokenizer.pkl", "base/tokenizer/tokenizer.pkl")
    convert("import base/base_checkpoints/d2 -o back")
    assert Tokenizer.read("back/tokenizer.json") == Tokenizer.read(bpe)
    tokens = np.random.default_rng(0).integers(329, size=(2, 16))
    before, after = (
        ncc.compile(path, entries=["forward"], batch_size=2, threads=1).forward(tokens=tokens)[
            "logits"
        ]
        for path in (run, "back")
    )
    assert before.std() > 0.1
    np.testing.assert_array_equal(before, after)


def test_an_import_without_a_tokenizer_takes_ids_but_no_text(run, bpe, text, capsys):
    convert(f"export {run} -o theirs")
    os.remove("theirs/tokenizer.pkl")
    convert("import theirs -o bare")
    assert "found no tokenizer.pkl" in capsys.readouterr().err
    run_compiler(["tokenizer", "encode", "--data", text, "--tokenizer", bpe, "-o", "text.tokens"])
    quick = "--target reference --threads 1"
    train = f"train bare {quick} --stop-at 1 --sample-tokens 0 --out tuned --data"
    for line in (
        f"sample bare {quick} --prompt Hi",
        f"sample bare {quick} --prompt-ids 1 --stop a",
        f"serve bare {quick} --port 0",
        f"eval bare {quick} --data {text}",
        f"{train} {text}",
    ):
        with pytest.raises(ncc.Error, match="bare was imported without its tokenizer"):
            run_compiler(line.split())

    def output(line):
        return run_compiler(f"{line} {quick} --max-tokens 4".split())

    ids = "--prompt-ids 320,5 --temperature 0"
    assert output(f"sample bare {ids}") == output(f"sample {run} {ids} --print-ids")
    assert output(f"sample bare --prompt Hi --tokenizer {bpe}") == output(
        f"sample {run} --prompt Hi"
    )
    assert output("eval bare --data text.tokens") == output(f"eval {run} --data text.tokens")
    Path("short.txt").write_text("A short text. " * 8)
    run_compiler(f"tokenizer encode --data short.txt --tokenizer {bpe} -o short.tokens".split())
    run_compiler(f"{train} short.tokens --set batch_size=1".split())
    assert Tokenizer.read("tuned/step-000001/tokenizer.json") == Tokenizer.read(bpe)


def test_tensorboard_reads_every_metric(run, refuses):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.util.tensor_util import make_ndarray

    convert(f"tensorboard {run} -o events")
    events = EventAccumulator("events", {"tensors": 0}).Reload()
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    names = "loss learning_rate grad_norm tokens_per_s val_loss val_bpb".split()
    assert sorted(events.Tags()["tensors"]) == sorted(names)
    for name in names:
        shown = {each.step: make_ndarray(each.tensor_proto) for each in events.Tensors(name)}
        assert shown == {line["step"]: np.float32(line[name]) for line in lines if name in line}
    refuses("tensorboard . -o out", "has no metrics.jsonl")


def test_an_edited_model_is_not_exported(refuses):
    model = ncc.compile(SMALL, entries=["init", "forward"], threads=1)
    model.init()
    model.save("edited")
    module = Path("edited/model.mlir")
    module.write_text(module.read_text().replace("nc.tanh", "nc.sin"))
    refuses("export edited -o out", "model.mlir has other ops")


def test_upstreams_files(run, refuses):
    import torch

    convert(f"export {run} -o theirs")
    weights = torch.load("theirs/model_000012.pt")
    meta = Path("theirs/meta_000012.json")
    meta.write_text(meta.read_text().replace('"step"', '"min_val_bpb": Infinity, "step"'))
    table = "transformer.wte.weight"
    weights[table] = weights[table].bfloat16()
    torch.save(
        {f"_orig_mod.{name}": value for name, value in weights.items()}, "theirs/model_000012.pt"
    )
    convert("import theirs/model_000012.pt -o back")
    np.testing.assert_array_equal(
        checkpoint.read_tensors("back/model.safetensors")[table], weights[table].float()
    )

    for spoilt, message in [
        (
            {k: v for k, v in weights.items() if "smear" not in k},
            "lacks smear_gate.weight, smear_lambda",
        ),
        (weights | {table: weights[table][:64]}, "has the shape (64, 32)"),
        (weights | {"more": weights[table]}, "holds 'more'"),
        (weights | {"trap": Trap()}, "mkdir, which is not allowed"),
    ]:
        torch.save(spoilt, "theirs/model_000012.pt")
        refuses("import theirs -o out", message)
    assert not os.path.exists("sprung")
