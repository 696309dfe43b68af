import os
import subprocess
import sys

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


def test_state_and_borrowed_arrays_on_the_simulator(root, tmp_path):
    simulator = os.path.join(os.environ.get("NCC_PREFIX", ""), "ptxsim")
    if not os.path.isdir(simulator):
        pytest.skip("NCC_PREFIX is not a build folder")
    (tmp_path / "step.mlir").write_text(STEP)
    # A process picks its driver when it starts.
    paths = {"LD_LIBRARY_PATH": simulator, "PYTHONPATH": str(root / "python")}
    environment = os.environ | paths | {"PTXSIM_ARCH": "sm_80"}
    subprocess.run([sys.executable, __file__], env=environment, check=True)


if __name__ == "__main__":
    use_a_gpu()
