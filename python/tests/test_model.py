import gc
import json
import os
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import ncc
from ncc import checkpoint
from ncc._programs import run_compiler

ADD = """
func.func @add(%total: tensor<512x512xf32> {nc.name = "total", nc.role = "state"},
               %x: tensor<512x512xf32> {nc.name = "x"})
    -> (tensor<512x512xf32> {nc.name = "total"}) {
  %sum = nc.add %total, %x : tensor<512x512xf32>
  return %sum : tensor<512x512xf32>
}
"""


class Foreign:
    """An array of some other library: it speaks only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.fixture
def adder():
    Path("add.mlir").write_text(ADD)
    return ncc.compile("add.mlir", threads=1)


def test_matches_the_reference_vectors(root):
    case = root / "test/golden/odd-nanochat"
    inputs = checkpoint.read_tensors(case / "inputs.safetensors")
    expected = checkpoint.read_tensors(case / "expected.safetensors")
    model = ncc.compile(json.loads((case / "config.json").read_text()), entries=["forward"])
    logits = model.forward(**{name: inputs[name] for name in model.forward.arguments})["logits"]
    np.testing.assert_allclose(logits, expected["logits"], atol=1e-4)


def test_state_stays_between_steps(model, batch):
    results = [model.train_step(**batch) for _ in range(20)]
    assert list(results[0]) == ["loss", "metric.learning_rate", "grad_norm"]
    assert results[-1]["loss"] < results[0]["loss"] - 1
    assert model.state["step"] == 20
    assert model.loss(**batch)["loss"] < results[-1]["loss"]


def test_an_argument_holds_for_one_call(model, batch):
    before = model.loss(**batch)["loss"]
    model.train_step(**batch, learning_rate=0)
    assert model.loss(**batch)["loss"] == before
    assert model.hyperparameters["learning_rate"] == np.float32(0.02)
    with pytest.raises(ncc.Error, match="needs the argument 'targets'"):
        model.loss(tokens=batch["tokens"])
    model.hyperparameters["learning_rate"] = 0
    model.train_step(**batch)
    assert model.loss(**batch)["loss"] == before


def test_dlpack_arrays_are_not_copied(adder):
    x, total = np.ones((512, 512), np.float32), np.full((512, 512), 5, np.float32)
    tracemalloc.start()
    adder.add(x=Foreign(x), total=Foreign(total))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 8
    assert (total == 6).all()
    assert not adder.state["total"].any()


def test_an_update_that_would_be_lost_is_refused(adder):
    x = np.ones((512, 512), np.float32)
    frozen = x.copy()
    frozen.flags.writeable = False
    for total in (frozen, x.astype(np.float64), x.copy().T):
        with pytest.raises(ncc.Error, match="updates 'total' in place"):
            adder.add(x=x, total=total)
    with pytest.raises(ncc.Error, match="share memory"):
        adder.add(x=x, total=x)
    assert (x == 1).all()


def test_views_are_live_and_outlast_the_model(adder):
    model = ncc.compile("add.mlir", threads=1)
    total = model.state["total"]
    total[0, 0] = 3
    model.add(x=np.ones((512, 512)))
    del model
    gc.collect()
    assert (total[0, 0], total[1, 1]) == (4, 1)
    assert not adder.state["total"].any()


def test_other_types_and_layouts_are_converted(model, batch):
    loose = {
        "tokens": batch["tokens"].tolist(),
        "targets": np.asfortranarray(batch["targets"], np.int64),
    }
    assert model.loss(**loose)["loss"] == model.loss(**batch)["loss"]


@pytest.mark.parametrize(
    "change, message",
    [
        ({"tokens": np.zeros((4, 15), np.int32)}, r"\(4, 15\), but must have \(4, 16\)"),
        ({"tokens": np.zeros((4, 16))}, "holds float64, but must hold int32"),
        ({"tokens": np.full((4, 16), 1 << 32)}, "does not fit in int32"),
        ({"tokens": np.full((4, 16), 256)}, "must be below 256"),
        ({"learning_rate": 1e300}, "does not fit in float32"),
        ({"token": 1}, "no argument 'token'"),
    ],
)
def test_a_refused_call_changes_nothing(model, batch, change, message):
    before = model.loss(**batch)["loss"]
    with pytest.raises(ncc.Error, match=message):
        model.train_step(**batch | change)
    assert model.state["step"] == 0
    assert model.loss(**batch)["loss"] == before


def test_errors_carry_the_message(artifact, batch):
    Path("bad.mlir").write_text(ADD.replace("nc.add", "nc.ad"))
    with pytest.raises(ncc.CompileError, match=r"bad\.mlir:5:\d+: error"):
        ncc.compile("bad.mlir")
    with pytest.raises(ncc.CompileError, match="n_layers"):
        ncc.compile("nano", n_layer=1)
    with pytest.raises(ncc.Error, match="bad.mlir"):
        ncc.load("bad.mlir")
    with pytest.raises(ncc.Error, match="needs the parameter"):
        ncc.load(artifact).loss(**batch)
    with pytest.raises(AttributeError, match="no entry 'walk'; it has"):
        ncc.load(artifact).walk()


def test_other_threads_run_during_a_call(adder):
    # Only a call that releases the GIL lets the other thread in before this interval ends.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    go, seen = threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and seen.append(True))
    x = np.ones((512, 512), np.float32)
    try:
        other.start()
        go.set()
        while not seen and adder.state["total"][0, 0] < 100_000:
            adder.add(x=x)
        assert seen
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_threads_may_share_a_model(adder):
    def work(value):
        for _ in range(20):
            adder.add(x=np.full((512, 512), value, np.float32))

    threads = [threading.Thread(target=work, args=(value,)) for value in (1, 10, 100)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (adder.state["total"] == 2220).all()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_run_and_drop_a_model(adder):
    model = ncc.compile("add.mlir", threads=2)
    if (child := os.fork()) == 0:
        model.add(x=np.ones((512, 512)))
        total = int(model.state["total"][-1, -1])
        del model
        os._exit(total)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1


def test_a_saved_model_goes_on_exactly(model, artifact, batch):
    model.train_step(**batch)
    model.save("run/step-000001")
    again = ncc.load(artifact, threads=1)
    again.restore("run")
    for _ in range(2):
        assert again.train_step(**batch)["loss"] == model.train_step(**batch)["loss"]
    with pytest.raises(ncc.Error, match="exists already"):
        model.save("run")
    assert os.listdir("run") == ["step-000001"]


def test_checkpoints_pass_to_and_from_ncc_train(model, batch, text):
    model.save("start")
    options = "--init-from start --set total_steps=1 --sample-tokens 0 --threads 1 --out nano"
    run_compiler(
        ["train", "start/model.mlir", "--set=learning_rate=0", "--data", text, *options.split()]
    )
    trained = ncc.compile("./nano", entries=["loss"], threads=1)
    assert trained.loss(**batch)["loss"] == pytest.approx(model.loss(**batch)["loss"], rel=1e-6)
    assert ncc.compile("nano", entries=["init"], n_layers=1).config["d_model"] == 128


def test_schedules_come_from_a_file(root, tmp_path):
    layer, report = root / "test/lit/driver/tune/Inputs/layer.mlir", tmp_path / "report.json"
    ncc.compile(layer, options=[f"--report={report}"])
    edited = json.loads(report.read_text())
    edited["schedules"]["matmul"]["schedule"] = "#nc.schedule<matmul, tile_rows = 3>"
    (tmp_path / "own.json").write_text(json.dumps(edited))
    ncc.compile(layer, schedules=tmp_path / "own.json", options=[f"--report={report}"])
    assert "tile_rows = 3" in json.loads(report.read_text())["schedules"]["matmul"]["schedule"]
