"""What a graph means beyond its single ops: writes, views, grad modes and custom gradients."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint
from torch_cases import Cases, exported, imported, run

import ncc
from ncc._ir import F32, Function, Module
from ncc._programs import run_compiler
from ncc.torch.graph import normalize, translate, type_of


def floats(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).requires_grad_()


def given(*numbers):
    return torch.tensor(numbers).requires_grad_()


def assert_like_pytorch(*cases):
    together = Cases()
    for number, (function, *inputs) in enumerate(cases):
        together.add(f"{function.__name__} ({number})", function, inputs)
    assert not (lines := together.differences()), "\n".join(lines)


def test_regions_without_gradients_stop_them():
    def no_grad(x):
        with torch.no_grad():
            scale = x.abs().mean()
            with torch.enable_grad():
                kept = x.sin()
            same = x.contiguous()
        return x / scale + kept + same

    def inference(x):
        with torch.inference_mode():
            scale = x * 3
        return x + scale.clone()

    def written_without_gradient(x):
        y = x * 2
        with torch.no_grad():
            y.clamp_(-0.5, 0.5)
        return y * x

    def written_through_detach(x):
        y = x * 2
        y.detach()[0].mul_(3)
        return y * x

    def checkpointed(x):
        y = checkpoint(torch.sin, x, use_reentrant=False)
        return checkpoint(torch.cos, y, use_reentrant=True)

    def detached_in_place(x):
        y = x * 2
        y.detach_()
        return y * x + (x * 3).detach().requires_grad_(False)

    def data(x):
        y = x * 2
        y.data.mul_(3)
        return y.data * x + y

    functions = [
        no_grad,
        inference,
        written_without_gradient,
        written_through_detach,
        checkpointed,
        data,
        detached_in_place,
    ]
    assert_like_pytorch(*((function, floats(3, 4)) for function in functions))


def test_a_write_reaches_every_alias_and_no_copy():
    def views(x):
        y = x * 1
        row, flat, copy = y[1], y.view(-1), y.t().reshape(-1)
        y.t()[::2].mul_(2)
        y.narrow(1, 2, 2).add_(row[:2].clone())
        y.diagonal().fill_(7)
        y[None].permute(2, 0, 1)[0] = 5
        copy += 1
        return y, row, flat, copy

    def conversions(x):
        y = x * 1
        y.float().contiguous().add_(1)
        y.double().add_(1)
        y[y > 1] = 0.5
        return y

    def to_out(x):
        y = torch.zeros(5, 4)
        torch.add(x.detach(), 1, out=y[1:4])
        return y.unsqueeze_(0) * x[0]

    def statistics(x, mean, variance):
        return F.batch_norm(x, mean, variance, training=True)

    def counted(x, steps):
        with torch.no_grad():
            steps += 1
        return x * steps * torch.tensor(4.0).sqrt().item()

    x = floats(3, 4)
    assert_like_pytorch(
        (counted, x, torch.tensor(2)),
        (views, x),
        (conversions, x),
        (to_out, x),
        (statistics, x, torch.ones(4), torch.ones(4)),
    )


def test_gradients_at_edges_are_pytorchs():
    kinks, zeros = given(-1.0, 0.0, 1.0, 1.0), given([0.0, 0.0], [3.0, 4.0])
    functions = [
        *[torch.relu, torch.abs, F.hardtanh, F.leaky_relu, F.elu, F.logsigmoid, F.softplus],
        *[torch.max, torch.amax, torch.prod, lambda x: x.max(0).values, lambda x: x.cumprod(0)],
        *[lambda x: x.clamp(0, 1), lambda x: x.clamp(min=0), lambda x: x.clamp_max(1)],
        *[
            lambda x: x.clamp(x * 0, x * 0 + 1),
            lambda x: x.clamp_min(x * 0),
            lambda x: x.maximum(x.roll(1) * 1),
        ],
        *[lambda x: x**0, lambda x: x.abs() ** 1.5, lambda x: x.abs() ** (x + 2)],
    ]
    norms = [F.normalize, lambda x: x.norm(dim=1), lambda x: x.norm(3, 1), lambda x: x.std(1)]
    q = floats(1, 2, 3, 4)
    hidden = torch.tensor([[0.0, -math.inf, 1], [-math.inf] * 3, [2, 0, 0]])
    assert_like_pytorch(
        (lambda x: [function(x * 1) for function in functions[:12]], kinks),
        *((function, kinks) for function in functions[12:]),
        (lambda x: [function(x) * 1e-12 for function in norms[:1]], zeros),
        (lambda x: [function(x) for function in norms[1:]], zeros),
        (lambda w, ids: F.embedding(ids, w, padding_idx=-1), floats(3, 2), torch.tensor([2, 0, 2])),
        (lambda q, mask: F.scaled_dot_product_attention(q, q, q, mask), q, hidden.requires_grad_()),
        (lambda q, mask: F.scaled_dot_product_attention(q, q, q, mask), q, hidden > -1),
    )


def test_branches_autocast_and_complex_numbers():
    def branch(x):
        return torch.cond(x.sum() > 100, lambda x: x.sqrt(), lambda x: x * 2, [x])

    def autocast(x):
        with torch.autocast("cpu"):
            return torch.einsum("ij,kj->ik", x @ x, x).float()

    def rope(x, angles):
        turns = torch.polar(torch.ones_like(angles), angles)[None]
        pairs = torch.view_as_complex(x.reshape(2, 3, -1, 2))
        return torch.view_as_real(pairs * turns.conj() * 2 + pairs[:, :1]).flatten(2)

    assert_like_pytorch(
        (branch, floats(3)), (rope, floats(2, 3, 4), floats(3, 2)), (autocast, torch.eye(2) * 3)
    )


def test_pytorchs_own_layers():
    def case(layer, **keywords):
        names, weights = zip(*layer.named_parameters())

        def call(x, *weights):
            return torch.func.functional_call(layer, dict(zip(names, weights)), x, keywords)

        return call, floats(2, 3, 4), *(each.detach().requires_grad_() for each in weights)

    torch.manual_seed(0)
    assert_like_pytorch(
        case(torch.nn.LSTM(4, 5, bidirectional=True)),
        case(torch.nn.GRU(4, 5)),
        case(torch.nn.TransformerEncoderLayer(4, 2, 6, batch_first=True).eval()),
    )


class Quantize(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, step):
        ctx.save_for_backward(x)
        with torch.no_grad():
            return (x / step).round() * step

    @staticmethod
    def backward(ctx, g):
        return g.masked_fill(ctx.saved_tensors[0].abs() > 1, 0), None


class Skewed(torch.autograd.Function):
    """Its backward is not its derivative."""

    @staticmethod
    def forward(x, w):
        return x @ w, x.sum(0), x.argmax(1)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, g, h, _):
        x, w = ctx.saved_tensors
        return (g - g.mean(0)) @ w.sign().T + h, x.T @ g * 2


class Clipped(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, g: g.clamp(-1, 1))


def test_the_backward_of_a_custom_function_is_honoured():
    assert_like_pytorch(
        (lambda x: Quantize.apply(Quantize.apply(x, 0.5) * x, 0.25), floats(3, 4)),
        (lambda x: Clipped.apply(x.detach()) * x, floats(3)),
        (Skewed.apply, floats(3, 4), floats(4, 2)),
    )


def hooked(x):
    y = x * 2
    y.register_hook(torch.neg)
    return y


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (Clipped.apply, "Clipped: its backward is not linear"),
        (hooked, "the hook .*neg on a gradient"),
        (lambda x: x[x > 0].sum(), "aten.index.Tensor: .* depends on data"),
        (lambda x: x[:0].sum(), "aten.sum: an operand is empty"),
        (lambda x: x.long() + 2**40, "1099511627776 does not fit"),
        (lambda x: x.long() * 1000 * 1000 % 7, "aten.mul.Tensor: integers have 32 bits"),
        (
            lambda x: (x * 1).unfold(0, 2, 1).add_(1)._base,
            "aten.unfold.*: its result is written to",
        ),
        (lambda x: x.to(torch.float8_e5m2).float(), "no tensors of torch.float8_e5m2"),
    ],
)
def test_what_would_be_wrong_is_refused_by_name(function, message):
    with pytest.raises(ncc.Error, match=message):
        imported(function, [floats(3)])


def test_one_error_lists_all_unknown_ops_that_matter_with_their_lines():
    def function(x):
        x.erfinv()
        y = x.lgamma()
        return y.digamma()

    with pytest.raises(ncc.Error) as error:
        normalize(exported(function, [floats(3)])[0])
    line = function.__code__.co_firstlineno
    assert [each.rpartition("/")[2].strip() for each in str(error.value).splitlines()[1:]] == [
        f"test_torch_graph.py:{line + 2}: aten.lgamma: it is not supported",
        f"test_torch_graph.py:{line + 3}: aten.digamma: it is not supported",
    ]


def test_integers_of_other_widths_are_exact():
    def function(x):
        limit = torch.iinfo(torch.int64).max
        return (
            x < limit,
            x.clamp(-limit, limit),
            x[1:limit],
            x.to(torch.uint8) + 200,
            x.to(torch.int8),
        )

    assert_like_pytorch((function, torch.tensor([-300, -1, 100, 2**31 - 300])))


def gradient_module(function, weights, rows):
    """Its entry gives the function's result, and its gradient by the weights."""
    program = normalize(exported(function, [*weights, *rows])[0])
    loss, main, module = Function("loss", public=False), Function("main"), Module()
    values = {node: loss.argument(*type_of(node)) for node in program.inputs}
    translate(loss, program.nodes, values)
    loss.returns([values[program.outputs[0]]])
    arguments = [main.argument(*type_of(x), {"nc.role": "parameter"}) for x in weights]
    arguments += [main.argument(*type_of(x), {"nc.batch_axis": 0}) for x in rows]
    main.returns(main.grad(loss, arguments, range(len(weights))))
    module.add(main)
    return module


def test_attention_and_the_loss_are_fused(capsys):
    def function(w, x, targets):
        q = F.rms_norm(x, [8])
        k = F.layer_norm(x[:, :1] @ w[:, :8], [8])
        mixed = F.scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True)
        logits = mixed.sum(1) @ w
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten()) + F.nll_loss(
            F.log_softmax(x[:, 0] @ w, -1).flatten(0, 1), targets.flatten(), ignore_index=3
        )

    rows = [floats(3, 2, 16, 8), torch.zeros(3, 16, dtype=torch.long)]
    Path("model.mlir").write_text(str(gradient_module(function, [floats(8, 20)], rows)))
    run_compiler(["model.mlir", "--remarks", "-o", "model.ncx"])
    remarks = capsys.readouterr().err
    assert "raise-attention: causal" in remarks
    assert remarks.count("raise-loss: 20 classes") == 2


def test_means_follow_another_batch_size():
    def function(w, x, targets):
        y = x @ w
        return F.mse_loss(y, x) + y.mean(0).square().mean() + y.var() + F.cross_entropy(y, targets)

    w, x, targets = floats(4, 4), floats(5, 4), torch.tensor([0, 1, -100, 3, 2])
    module = gradient_module(function, [w], [x[:3], targets[:3]])
    inputs = {"arg0": w.detach(), "arg1": x.detach(), "arg2": targets.int()}
    loss, gradient = run(module, inputs, "--set=batch_size=5")
    torch.testing.assert_close(loss, function(w, x, targets))
    torch.testing.assert_close(gradient, *torch.autograd.grad(function(w, x, targets), w))


def test_constants_and_names_come_back_exactly():
    numbers = np.array([0.1, -0.0, 1e-45, 3.4028235e38, 1e20, np.inf, -np.inf, np.nan], np.float32)
    odd = Function('a "name" {}\n', public=False)
    odd.location = ('my folder/a "file"\n.py', 3)
    odd.returns([odd.constant(numbers, F32), odd.constant(np.tile(numbers, 40), F32)])
    main, module = Function("main"), Module({"nc.config": {"a key": 'é"\\', "rate": 1e-7}})
    main.returns(main.call(odd, []))
    module.add(main)
    few, many = run(module, {})
    assert few.numpy().tobytes() == numbers.tobytes()
    assert many.numpy().tobytes() == numbers.tobytes() * 40
