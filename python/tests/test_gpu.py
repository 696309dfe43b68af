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


class Library:
    """Stands for PyTorch or CuPy. The simulator runs its stream only when something waits for it."""

    def __init__(self):
        self.driver = ctypes.CDLL("libcuda.so.1")
        context, self.stream = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.call("cuStreamCreate", ctypes.byref(self.stream), 1)

    def call(self, name, *arguments):
        wide = (ctypes.c_uint64(x) if isinstance(x, int) else x for x in arguments)
        assert getattr(self.driver, name)(*wide) == 0, name

    def free_bytes(self):
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self.call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        return free.value

    def read(self, array):
        """Takes any array through DLPack."""
        assert array.__dlpack_device__() == (2, 0)
        capsule = array.__dlpack__(stream=self.stream.value)
        tensor = tensor_in(capsule)
        assert (tensor.device, tensor.number, tensor.bits) == (2, 0, 32)
        host = np.empty(tensor.shape[: tensor.rank], {0: np.int32, 2: np.float32}[tensor.code])
        address = tensor.data + tensor.offset
        self.call("cuMemcpyDtoHAsync_v2", host.ctypes.data, address, host.nbytes, self.stream)
        self.call("cuStreamSynchronize", self.stream)
        return host


class DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_uint64),
        *((name, ctypes.c_int32) for name in ("device", "number", "rank")),
        *((name, ctypes.c_uint8) for name in ("code", "bits")),
        ("lanes", ctypes.c_uint16),
        *((name, ctypes.POINTER(ctypes.c_int64)) for name in ("shape", "strides")),
        ("offset", ctypes.c_uint64),
    ]


def tensor_in(capsule, versioned=False):
    get = ctypes.pythonapi.PyCapsule_GetPointer
    get.restype, get.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
    if versioned:
        return DLTensor.from_address(get(capsule, b"dltensor_versioned") + 32)
    return DLTensor.from_address(get(capsule, b"dltensor"))


class GpuArray:
    """Has the layout of `like`, and its value arrives only once the library's stream has run."""

    def __init__(self, library, like, offset=0, number=0):
        self.library, self.like, self.offset, self.number = library, like, offset, number
        self.memory, dense = ctypes.c_uint64(), np.ascontiguousarray(like)
        library.call("cuMemAlloc_v2", ctypes.byref(self.memory), like.nbytes + offset)
        target = self.memory.value + offset
        library.call("cuMemcpyHtoDAsync_v2", target, dense.ctypes.data, like.nbytes, library.stream)

    def __dlpack_device__(self):
        return 2, self.number

    def __dlpack__(self, *, stream, max_version=None):
        event = ctypes.c_void_p()
        self.library.call("cuEventCreate", ctypes.byref(event), 2)
        self.library.call("cuEventRecord", event, self.library.stream)
        self.library.call("cuStreamWaitEvent", stream, event, 0)
        capsule = self.like.__dlpack__(max_version=max_version)
        tensor = tensor_in(capsule, bool(max_version))
        tensor.data, tensor.offset = self.memory.value, self.offset
        tensor.device, tensor.number = self.__dlpack_device__()
        return capsule


def take_and_give_gpu_arrays():
    library = Library()
    model = ncc.compile("step.mlir", target="cuda")
    model.parameters["w"] = np.ones(64)
    ramp = np.arange(64, dtype=np.float32)

    # New addresses, the same ones often enough to be recorded, and one that kernels cannot use.
    x, w = GpuArray(library, ramp), np.ones(64)
    for given in (GpuArray(library, ramp), x, x, x, GpuArray(library, ramp, offset=4), x):
        y = model.step(x=given)["y"]
        assert isinstance(y, ncc.DeviceArray)
        np.testing.assert_equal(library.read(y), w * ramp)
        w += ramp
    np.testing.assert_equal(model.step(x=ramp)["y"], w * ramp)
    w += ramp

    for offset in (0, 4):
        own = GpuArray(library, ramp + 1, offset)
        np.testing.assert_equal(library.read(model.step(x=ramp, w=own)["y"]), (ramp + 1) * ramp)
        np.testing.assert_equal(library.read(own), 2 * ramp + 1)
    np.testing.assert_equal(model.parameters["w"], w)

    # A result's memory lasts as long as a capsule holds it, and no longer.
    before = library.free_bytes()
    capsule = model.step(x=x)["y"].__dlpack__()
    gc.collect()
    assert library.free_bytes() == before - ramp.nbytes
    del capsule
    gc.collect()
    assert library.free_bytes() == before

    frozen = ramp.copy()
    frozen.flags.writeable = False
    for arguments, message in [
        ({"x": GpuArray(library, ramp[:32])}, "has the shape"),
        ({"x": GpuArray(library, ramp.astype(np.int32))}, "holds int32"),
        ({"x": GpuArray(library, np.tile(ramp, 2)[::2])}, "must be contiguous"),
        ({"x": GpuArray(library, ramp, number=1)}, "is on GPU 1"),
        ({"x": x, "w": GpuArray(library, frozen)}, "needs a writable array"),
        ({"x": x, "w": x}, "share memory"),
    ]:
        with pytest.raises(ncc.Error, match=message):
            model.step(**arguments)
    with pytest.raises(ncc.Error, match="needs a model with target='cuda'"):
        ncc.compile("step.mlir").step(x=x)


def check_ids_on_the_gpu():
    library = Library()
    sizes = dict(n_layers=1, d_model=16, n_heads=1, n_kv_heads=1, max_seq_len=8, batch_size=1)
    model = ncc.compile("nano", target="cuda", entries=["init", "forward"], **sizes)
    model.init(seed=0)
    tokens = np.arange(8, dtype=np.int32)[None]
    logits = library.read(model.forward(tokens=GpuArray(library, tokens))["logits"])
    np.testing.assert_equal(logits, model.forward(tokens=tokens)["logits"])
    with pytest.raises(ncc.Error, match="element 0 of 'tokens' is -1"):
        model.forward(tokens=GpuArray(library, tokens - 1))


def compile_with_torch():
    """PyTorch cannot use the simulator, so its tensors here lie in pinned memory, which kernels reach."""
    import torch

    from ncc.torch import backend_program

    library, addresses = Library(), set()

    class PinnedMemory:
        def empty(self, shape, dtype):
            address, size = ctypes.c_void_p(), int(np.prod(shape)) * dtype.itemsize
            library.call("cuMemHostAlloc", ctypes.byref(address), size + 256, 0)
            start = address.value + -address.value % 256
            addresses.add(start)
            memory = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(start))
            return torch.from_numpy(memory).view(dtype).view(shape)

        def holds(self, x):
            return x.data_ptr() in addresses

        def hand_over(self, handle):
            assert handle.text("target") == "cuda"

    def function(x, w):
        q = (x @ w / 4)[None, None]
        mixed = torch.nn.functional.scaled_dot_product_attention(q, q, q, is_causal=True)
        return torch.nn.functional.cross_entropy(mixed[0, 0] @ w / 4, torch.arange(16))

    memory = PinnedMemory()
    backend_program.gpu_memory = lambda device: memory
    compiled = torch.compile(function, backend="ncc")
    for seed in range(3):
        torch.manual_seed(seed)
        x, w = (memory.empty((16, 16), torch.float32).normal_().requires_grad_() for _ in range(2))
        got, expected = compiled(x, w), function(x, w)
        assert memory.holds(got)
        torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-4)
        gradients = (torch.autograd.grad(loss, (x, w)) for loss in (got, expected))
        torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def use_torch():
    save_from_torch()
    compile_with_torch()


def use_gpu_arrays():
    take_and_give_gpu_arrays()
    check_ids_on_the_gpu()


@pytest.mark.parametrize(
    "program",
    [
        "use_a_gpu",
        "keep_the_callers_context",
        "use_gpu_arrays",
        "use_torch",
        "generate_as_it_trains",
    ],
)
def test_on_the_simulator(root, tmp_path, program):
    simulator = os.path.join(os.environ.get("NCC_PREFIX", ""), "ptxsim")
    if not os.path.isdir(simulator):
        pytest.skip("NCC_PREFIX is not a build folder")
    (tmp_path / "step.mlir").write_text(STEP)
    # A process picks its driver when it starts.
    paths = {"LD_LIBRARY_PATH": simulator, "PYTHONPATH": str(root / "python")}
    environment = (
        os.environ | paths | {"PTXSIM_ARCH": "sm_80", "PTXSIM_MEMORY_MB": "16", "PTXSIM_SEED": "1"}
    )
    subprocess.run([sys.executable, __file__, program], env=environment, check=True)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
