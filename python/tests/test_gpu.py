import ctypes
import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ncc

STEP = """
func.func @step(%w: tensor<64xf32> {nc.name = "w", nc.role = "parameter"},
                %x: tensor<64xf32> {nc.name = "x"})
    -> (tensor<64xf32> {nc.name = "w"}, tensor<64xf32> {nc.name = "y"}) {
  %sum = nc.add %w, %x : tensor<64xf32>
  %y = nc.mul %w, %x : tensor<64xf32>
  return %sum, %y : tensor<64xf32>, tensor<64xf32>
}
"""


def use_a_gpu():
    model = ncc.compile("step.mlir", target="cuda")
    model.parameters["w"] = np.ones(64)
    x = np.empty(64, np.float32)
    for value, product in ((2, 2), (3, 9), (4, 24)):
        x[:] = value
        assert (model.step(x=x)["y"] == product).all()
    own = np.full(64, 100, np.float32)
    assert (model.step(x=x, w=own)["y"] == 400).all()
    assert (own == 104).all()
    kept = model.parameters["w"]
    assert (kept == 10).all()
    assert not kept.flags.writeable
    model.parameters["w"] = kept / 2
    assert (model.step(x=x)["y"] == 20).all()

    # What ncc.torch.Loss gives an optimizer. Writes to it reach the device, and a checkpoint.
    shared = model.step._share("w")
    assert (shared == 9).all()
    shared += 1
    assert (model.step(x=x)["y"] == 40).all()
    assert (shared == 14).all()
    shared += 1
    model.save("saved")
    model.parameters["w"] = np.zeros(64)
    assert not shared.any()
    model.restore("saved")
    assert (shared == 15).all()


def keep_the_callers_context():
    driver = ctypes.CDLL("libcuda.so.1")
    assert driver.cuInit(0) == 0

    def stack():
        found, top = [], ctypes.c_void_p()
        while driver.cuCtxGetCurrent(ctypes.byref(top)) == 0 and top:
            assert driver.cuCtxPopCurrent_v2(None) == 0
            found.insert(0, top.value)
        for context in found:
            assert driver.cuCtxPushCurrent_v2(ctypes.c_void_p(context)) == 0
        return found

    Path("huge.mlir").write_text(STEP.replace("64", str(1 << 22)))
    # With no context, and then with one and two of the caller's own.
    for depth in range(3):
        before = stack()
        assert len(before) == depth
        model = ncc.compile("step.mlir", target="cuda")
        assert stack() == before
        model.parameters["w"] = np.ones(64)
        assert stack() == before
        assert (model.step(x=np.full(64, 2, np.float32))["y"] == 2).all()
        assert stack() == before
        assert (model.parameters["w"] == 3).all()
        assert stack() == before
        huge = ncc.compile("huge.mlir", target="cuda")
        huge.parameters["w"] = ones = np.ones(1 << 22, np.float32)
        with pytest.raises(ncc.Error, match="not enough GPU memory"):
            huge.step(x=ones)
        assert stack() == before
        del model, huge
        gc.collect()
        assert stack() == before
        assert driver.cuCtxCreate_v2(ctypes.byref(ctypes.c_void_p()), 0, 0) == 0


def save_from_torch():
    import torch

    from ncc.torch import Loss

    sizes = dict(n_layers=1, d_model=16, n_heads=1, n_kv_heads=1, max_seq_len=8, batch_size=1)
    model = ncc.compile("nano", target="cuda", entries=["init", "grad"], **sizes)
    model.init(seed=0)
    start = model.parameters["lm_head.kernel"]
    loss = Loss(model)
    loss(np.arange(8)[None], np.arange(8)[None]).backward()
    torch.optim.SGD(loss.parameters(), 1).step()
    model.save("saved")
    saved = ncc.checkpoint.read_tensors("saved/model.safetensors")
    assert (saved["lm_head.kernel"] != start).any()
    np.testing.assert_equal(saved, {name: each.numpy() for name, each in loss.state_dict().items()})


def generate_as_it_trains():
    sizes = dict(n_layers=1, d_model=16, n_heads=1, n_kv_heads=1, max_seq_len=8, batch_size=1)
    model = ncc.compile("nano", target="cuda", entries=["init", "loss", "train_step"], **sizes)
    model.init(seed=0)
    for _ in range(2):
        [sample] = model.generate([[3, 1, 4, 1, 5]], 4)
        ids = np.array([[3, 1, 4, 1, 5, *sample.tokens]])
        row = {"tokens": ids[:, :-1], "targets": ids[:, 1:]}
        losses = model.loss(**row)["token_losses"]
        np.testing.assert_allclose(sample.logprobs, -losses[0, 4:], atol=1e-4)
        model.train_step(**row, learning_rate=0.1)


@pytest.mark.parametrize(
    "program", ["use_a_gpu", "keep_the_callers_context", "save_from_torch", "generate_as_it_trains"]
)
def test_on_the_simulator(root, tmp_path, program):
    simulator = os.path.join(os.environ.get("NCC_PREFIX", ""), "ptxsim")
    if not os.path.isdir(simulator):
        pytest.skip("NCC_PREFIX is not a build folder")
    (tmp_path / "step.mlir").write_text(STEP)
    # A process picks its driver when it starts.
    paths = {"LD_LIBRARY_PATH": simulator, "PYTHONPATH": str(root / "python")}
    environment = os.environ | paths | {"PTXSIM_ARCH": "sm_80", "PTXSIM_MEMORY_MB": "16"}
    subprocess.run([sys.executable, __file__, program], env=environment, check=True)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
