import importlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import ncc
from ncc import checkpoint
from ncc._programs import run_compiler
from ncc.convert.cli import main as convert

TINY = dict(n_layers=1, d_model=32, max_seq_len=16, batch_size=4, threads=1, entries=["loss"])


@pytest.fixture
def trained(artifact, text):
    options = "--set total_steps=2 --sample-tokens 0 --threads 1 --out run"
    run_compiler(["train", artifact, "--data", text, *options.split()])
    return Path("run/step-000002")


def test_training_needs_weights(artifact, batch):
    model = ncc.load(artifact, threads=1)
    with pytest.raises(ncc.Error, match="run init, or restore"):
        model.train_step(**batch)
    # Weights that were lent to one call do not stay.
    lent = {
        name: np.zeros(model.loss.arguments[name].shape, np.float32) for name in model.parameters
    }
    model.train_step(**batch, **lent)
    with pytest.raises(ncc.Error, match="run init, or restore"):
        model.train_step(**batch)


def test_damage_is_refused_and_changes_nothing(model, batch, trained, capsys):
    before = model.loss(**batch)["loss"]
    with open(trained / "model.safetensors", "r+b") as file:
        file.seek(-64, 2)
        file.write(bytes(64))
    with pytest.raises(ncc.Error, match="model.safetensors does not match its checksum"):
        model.restore("run")
    assert model.loss(**batch)["loss"] == before
    assert model.state["step"] == 0
    assert convert(["export", "run", "-o", "exported"]) == 1
    assert "does not match its checksum" in capsys.readouterr().err


def test_another_architecture_is_refused(model, batch):
    model.save("saved")
    with pytest.raises(ncc.Error, match="has rope_base=100000, but this model has 50"):
        ncc.compile("nano", rope_base=50, **TINY).restore("saved")

    shutil.copytree("saved", "edited")
    Path("edited/model.mlir").write_text(model.source.replace("nc.rsqrt", "nc.sigmoid"))
    plain = ncc.compile("nano", learning_rate=1, **TINY)
    with pytest.raises(ncc.Error, match="has other ops"):
        plain.restore("edited")
    plain.restore("saved")
    assert plain.loss(**batch)["loss"] == pytest.approx(model.loss(**batch)["loss"], rel=1e-6)

    edited = ncc.compile("edited/model.mlir", entries=["loss"], threads=1)
    edited.restore("saved")
    np.testing.assert_equal(dict(edited.parameters), dict(model.parameters))


def test_another_tokenizer_is_refused(model, trained, text):
    run_compiler(["tokenizer", "train", "--kind=chars", "--data", text, "-o", "chars.json"])
    model.tokenizer = "chars.json"
    with pytest.raises(ncc.Error, match="another tokenizer than chars.json"):
        model.restore(trained)
    model.tokenizer = None
    model.restore(trained)
    assert model.tokenizer.samefile(trained / "tokenizer.json")


def test_an_output_cannot_replace_the_checkpoint(trained):
    with pytest.raises(ncc.Error, match="would overwrite the input"):
        ncc.compile("./run", output=trained / "model.safetensors")


@pytest.mark.parametrize("library", ["ml_dtypes", "jax", "torch"])
def test_bf16_arrays_are_taken(model, batch, library):
    module = importlib.import_module(library)
    name = "lm_head.kernel"
    exact = np.round(model.parameters[name] * 64) / 64
    if library == "torch":
        narrow = module.from_numpy(exact).bfloat16()
    else:
        narrow = (module.numpy.asarray(exact) if library == "jax" else exact).astype("bfloat16")
    lent = model.loss(**batch, **{name: narrow})["loss"]
    model.parameters[name] = narrow
    np.testing.assert_array_equal(model.parameters[name], exact)
    assert model.loss(**batch)["loss"] == lent
    with pytest.raises(ncc.Error, match="in place"):
        model.train_step(**batch, **{name: narrow})


def test_a_bf16_checkpoint_is_restored(model):
    narrow = {name: value.astype(bfloat16) for name, value in model.parameters.items()}
    checkpoint.write("narrow", model.config, narrow)
    model.restore("narrow")
    for name, value in narrow.items():
        np.testing.assert_array_equal(model.parameters[name], value.astype(np.float32))
