import json
import math
import os
import subprocess
import sys

import numpy as np
import pytest

import ncc
from ncc import checkpoint, stablehlo
from ncc._programs import find

TINY = {"n_layers": 1, "d_model": 32, "max_seq_len": 16, "batch_size": 4}


@pytest.fixture(autouse=True)
def this_python(root, monkeypatch):
    monkeypatch.setenv("NCC_PYTHON", sys.executable)
    # Most of the time would go to LLVM's optimizer.
    monkeypatch.setenv("XLA_FLAGS", "--xla_backend_optimization_level=0")
    monkeypatch.setenv("PYTHONPATH", str(root / "python"), prepend=os.pathsep)


def program_of(tmp_path, text):
    (tmp_path / "model.mlir").write_text(text)
    return stablehlo.Program(stablehlo.export(tmp_path / "model.mlir", "f"), "cpu")


@pytest.mark.parametrize(
    "case, flags",
    [("jax-muon", "--set micro_batch_size=2"), ("nanochat-window", "")],
)
def test_parity(root, case, flags):
    command = [root / "test/parity", "--ncc", find("bin/ncc"), root / "test/golden" / case]
    subprocess.run([*command, "--flags", f"--target stablehlo --arch cpu {flags}"], check=True)


def test_check(root):
    model = root / "models/examples/alibi.mlir"
    command = [find("bin/ncc"), "check", model, "--entry=forward", "--target=stablehlo"]
    assert "1 entry matches" in subprocess.check_output(command, text=True)


def test_each_rank_of_a_python_job_can_compile(monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "1")
    assert "@main" in stablehlo.export("nano", "loss", **TINY)


def test_init_equals_the_native_one(model):
    drawn = stablehlo.Program(stablehlo.export("nano", "init", **TINY), "cpu")(seed=1)
    assert drawn.keys() == model.parameters.keys()
    for name, value in drawn.items():
        np.testing.assert_allclose(value, model.parameters[name], atol=1e-5)


def test_a_step_uses_up_what_it_replaces(model, batch):
    step = stablehlo.Program(stablehlo.export("nano", **TINY), "cpu")
    weights = {name: value.copy() for name, value in model.parameters.items()}
    first = step(weights, batch)
    second = step(first, batch)
    for got in (first, second):
        assert float(got["loss"]) == pytest.approx(model.train_step(**batch)["loss"], rel=1e-4)
    assert int(second["step"]) == 2
    with pytest.raises(ncc.Error, match="was used up"):
        step(first, batch)
    with pytest.raises(ncc.Error, match="the input 'tokens' is missing"):
        step(second)
    with pytest.raises(ncc.Error, match="'tokens' must be at least 0 and below 256"):
        step(second, batch, tokens=batch["tokens"] + 256)


def test_edges_that_stablehlo_leaves_open(tmp_path):
    program = program_of(
        tmp_path,
        """!i = tensor<4xi32>
        !f = tensor<4xf32>
        func.func @f(%a: !i, %b: !i, %x: !f, %table: !f) -> (!i, !i, !f, !f) {
          %0 = nc.div %a, %b : !i
          %1 = nc.convert %x : !f -> !i
          %2 = nc.gather %table, %a : !f, !i -> !f
          %3 = nc.scatter_add %table, %a, %table : !f, !i, !f
          return %0, %1, %2, %3 : !i, !i, !f, !f
        }""",
    )
    results = program(
        arg0=[-(2**31), 7, -7, 1],
        arg1=[-1, 0, 2, 1],
        arg2=[math.nan, 3e9, -math.inf, -2.7],
        arg3=[1, 2, 4, 8],
    )
    assert [value.tolist() for value in results.values()] == [
        [-(2**31), 0, -3, 1],
        [0, 2**31 - 1, -(2**31), -2],
        [1, 8, 1, 2],
        [6, 10, 4, 10],
    ]


@pytest.mark.parametrize("name", ["along-axis-values", "along-axis"])
def test_ops_along_an_axis(root, name):
    model = root / f"test/lit/codegen/ptx/{name}.mlir"
    subprocess.run([find("bin/ncc"), "check", model, "--target=stablehlo"], check=True)


def test_erf(tmp_path):
    program = program_of(
        tmp_path,
        """!f = tensor<1001xf32>
        func.func @f(%x: !f) -> !f {
          %0 = nc.erf %x : !f
          return %0 : !f
        }""",
    )
    x = np.linspace(-6, 6, 1001, dtype=np.float32)
    np.testing.assert_allclose(program(arg0=x)["result0"], [*map(math.erf, x)], rtol=6e-7)


def test_training_moves_between_xla_and_ncc(text, tmp_path):
    (tmp_path / "tiny.json").write_text(json.dumps({"model": "nanochat-jax", **TINY}))
    options = ["train", "tiny.json", "--data", text, "--set=total_steps=6", "--sample-tokens=2"]
    native = [find("bin/ncc"), *options, "--threads=1"]
    xla = [sys.executable, "-m", "ncc.stablehlo", *options, "--device", "cpu"]
    subprocess.run([*native, "--out=native"], check=True)
    subprocess.run([*xla, "--out=mixed", "--stop-at=3"], check=True)
    subprocess.run([*native, "--out=mixed", "--resume"], check=True)
    for file in ("model", "optimizer"):
        got, expected = (
            checkpoint.read_tensors(f"{run}/step-000006/{file}.safetensors")
            for run in ("mixed", "native")
        )
        for name in expected:
            np.testing.assert_allclose(got[name], expected[name], rtol=1e-3, atol=1e-5)


def test_refusals():
    with pytest.raises(ncc.Error, match="must be one of cpu, gpu, tpu"):
        stablehlo.Program("", "npu")
    with pytest.raises(ncc.Error, match="not a module that ncc exported"):
        stablehlo.Program("module {}", "cpu")
