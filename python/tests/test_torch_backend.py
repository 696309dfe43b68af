"""torch.compile(backend="ncc") against eager PyTorch."""

import contextlib
import copy
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
import transformers
from hf_models import DECODERS, assert_same_gradients, gradients_of, random_tokens, small_model
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import ncc
import ncc.torch
from ncc.torch.backend_memory import Pool


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()
    torch.manual_seed(0)


@contextlib.contextmanager
def entries_run():
    names, run_at = [], ncc.Entry._run_at

    def counted(entry, *ports):
        names.append(entry.name)
        run_at(entry, *ports)

    with mock.patch.object(ncc.Entry, "_run_at", counted):
        yield names


def compiled(function, dynamic=None, **options):
    return torch.compile(function, backend="ncc", dynamic=dynamic, options=options)


def leaf(*shape, **keywords):
    return torch.randn(*shape, **keywords).requires_grad_()


def mlp():
    return nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 4))


def compare(function, scenario, *inputs, dynamic=None):
    """`scenario(function, *inputs)` must give the same, and leave the same values and gradients."""
    outcomes = []
    for is_compiled in (False, True):
        own, tensors = copy.deepcopy((function, inputs))
        with entries_run() as runs:
            given = scenario(compiled(own, dynamic) if is_compiled else own, *tensors)
        assert bool(runs) == is_compiled
        state = own.state_dict(keep_vars=True).values() if isinstance(own, nn.Module) else ()
        outcomes.append((given, [(x, x.grad) for x in (*tensors, *state)]))
    assert_close(outcomes[1], outcomes[0], rtol=1e-4, atol=1e-5)
    return runs


def step(function, *inputs):
    output = function(*inputs)
    output.square().sum().backward()
    return output


def padded(side):
    tokens = random_tokens()
    mask = torch.arange(12) < torch.tensor([[12], [7], [3]])
    mask = mask.flip(1) if side == "left" else mask
    labels = tokens.masked_fill(~mask, -100)
    return {"input_ids": tokens, "attention_mask": mask.long(), "labels": labels}


def check_transformer(model, batch, **options):
    # GPT-2 has none, and says so in a log, which breaks the graph.
    model.loss_type = model.loss_type or "ForCausalLM"
    expected = model(**batch)
    with entries_run() as runs:
        actual = compiled(model, **options)(**batch)
        gradients = gradients_of(model, actual.loss)
    assert runs == ["graph", "graph_backward"]
    assert_close(actual.loss, expected.loss, rtol=1e-4, atol=1e-5)
    assert_close(actual.logits, expected.logits, rtol=1e-4, atol=1e-4)
    assert_same_gradients(gradients, gradients_of(model, expected.loss))


@pytest.mark.parametrize("kind", DECODERS)
def test_a_decoder_has_pytorchs_gradients(kind):
    tokens = random_tokens()
    check_transformer(small_model(kind), {"input_ids": tokens, "labels": tokens})


@pytest.mark.parametrize("kind", DECODERS)
def test_a_decoder_with_left_padding(kind):
    check_transformer(small_model(kind), padded("left"))


@pytest.mark.parametrize("kind", ["llama", "bert"])
def test_a_padded_batch_has_its_attention_fused(kind, tmp_path):
    auto = (
        transformers.AutoModelForMaskedLM if kind == "bert" else transformers.AutoModelForCausalLM
    )
    check_transformer(small_model(kind, auto), padded("right"), options=[f"--dump-dir={tmp_path}"])
    (dump,) = tmp_path.glob("*-nc-split-backward.mlir")
    text = dump.read_text()
    assert text.count("= nc.attention ") == text.count("= nc.attention_grad ") == 2
    # No scores are left, for 3 rows, 4 heads and 12 positions.
    assert "3x4x12x12x" not in text


def test_an_mlp_trains_like_pytorchs():
    def train(model, x):
        optimizer = torch.optim.AdamW(model.parameters(), 0.01)
        for _ in range(3):
            optimizer.zero_grad()
            output = step(model, x)
            optimizer.step()
        return output

    compare(mlp(), train, torch.randn(5, 8))


def test_a_whole_step_with_its_optimizer_compiles():
    def whole_step(model, optimizer, x):
        optimizer.zero_grad()
        output = step(model, x)
        optimizer.step()
        return output

    def train(function, model, x):
        optimizer = torch.optim.AdamW(model.parameters(), 0.01)
        return [function(model, optimizer, x) for _ in range(3)], list(model.parameters())

    model, x = nn.Linear(8, 4), torch.randn(5, 8)
    expected = train(whole_step, copy.deepcopy(model), x)
    assert_close(train(compiled(whole_step), model, x), expected)


def test_a_loss_is_scaled_by_its_gradient():
    def loss(x, w, targets):
        return F.cross_entropy(x @ w, targets)

    def scaled(function, *inputs):
        (function(*inputs) * -2.5).backward()

    compare(loss, scaled, leaf(6, 8), leaf(8, 11), torch.tensor([1, 0, -100, 10, 3, 3]))


@pytest.mark.parametrize("both", [False, True])
def test_a_chunked_loss_reads_the_logits_that_are_returned(both, capsys):
    def loss(x, w, targets):
        logits = F.linear(x, w)
        return F.cross_entropy(logits, targets), logits

    inputs = leaf(2000, 4), leaf(1100, 4), torch.randint(1100, (2000,))
    inputs[2][::3] = -100
    outcomes = []
    for function in (compiled(loss, remarks=True), loss):
        value, logits = function(*inputs)
        total = value + logits.square().mean() if both else value
        outcomes.append((value, logits, torch.autograd.grad(total, inputs[:2])))
    assert_close(*outcomes, rtol=1e-4, atol=1e-5)
    assert "chunk-loss: 2000 tokens" in capsys.readouterr().err


def three_outputs(x, y):
    return x.sin(), (x * y).sum(), y.abs().sqrt(), x > 0


@pytest.mark.parametrize("graded", [[0], [1], [2], [0, 1], [0, 1, 2]])
def test_any_outputs_get_gradients_and_other_inputs_keep_none(graded):
    def scenario(function, x, y):
        outputs = function(x, y)
        sum(outputs[place].square().sum() for place in graded).backward()
        return outputs, [each.requires_grad for each in outputs]

    # The root has no finite slope at 0, which must not matter while it gets no gradient.
    y = torch.tensor([1.0, -2.0, 3.0 if 2 in graded else 0.0], requires_grad=True)
    compare(three_outputs, scenario, leaf(3), y)


def test_the_forward_pass_learns_which_outputs_get_gradients():
    function = compiled(three_outputs)
    for _ in range(2):
        with entries_run() as runs:
            function(leaf(3), leaf(3))[0].sum().backward()
    assert runs == ["graph", "graph_backward"]


def test_two_forward_passes_a_retained_graph_and_accumulation():
    def scenario(model, x, y):
        first, second = model(x), model(y)
        first.sum().backward(retain_graph=True)
        (first * second).sum().backward()
        step(model, x)
        with pytest.raises(RuntimeError, match="a second time"):
            first.sum().backward()

    compare(mlp(), scenario, leaf(5, 8), leaf(5, 8))


def test_tied_and_frozen_parameters():
    model = nn.Sequential(nn.Embedding(9, 8), nn.Linear(8, 8), nn.Linear(8, 9))
    model[2].weight = model[0].weight
    model[1].weight.requires_grad_(False)
    compare(model, step, torch.tensor([[1, 8, 1], [0, 2, 5]]))


def test_graph_breaks_keep_the_layout_that_later_views_need():
    def function(x, w):
        hidden = (x @ w).t().tanh()
        torch._dynamo.graph_break()
        return hidden.t().view(-1) * 2

    assert compare(function, step, leaf(3, 4), leaf(4, 5)).count("graph") == 2


def test_no_grad_inside_and_outside():
    def function(x):
        with torch.no_grad():
            scale = x.square()
        return x * scale + x.data

    def scenario(function, x):
        with torch.no_grad():
            plain = function(x)
        with torch.inference_mode():
            inferred = function(x)
        return step(function, x), plain, inferred, plain.requires_grad, inferred.is_inference()

    compare(function, scenario, leaf(4))


def test_grad_enabled_inside_no_grad():
    def function(x):
        scale = x.square()
        with torch.enable_grad():
            return x * scale

    def scenario(function, x):
        with torch.no_grad():
            output = function(x)
            assert not torch.is_grad_enabled()
        output.sum().backward()

    compare(function, scenario, leaf(4))


def test_autocast_gives_pytorchs_types_and_rounds_only_where_it_does():
    def function(x, w, positions):
        with torch.autocast("cpu", enabled=False):
            exact = positions @ torch.ones(1, 1)
        hidden = x @ w
        return hidden, F.mse_loss(hidden, torch.zeros(4, 4)), exact

    inputs = leaf(4, 32), leaf(32, 4), torch.tensor([[1001.0]])
    with torch.autocast("cpu", torch.bfloat16):
        actual, expected = compiled(function)(*inputs), function(*inputs)
    assert [x.dtype for x in actual] == [torch.bfloat16, torch.float32, torch.float32]
    assert actual[2].item() == 1001
    assert_close(actual, expected, rtol=0.02, atol=1e-3)
    gradients = [torch.autograd.grad(each[1], inputs[:2]) for each in (actual, expected)]
    assert_close(*gradients, rtol=0.03, atol=0.03)


def test_dropout_is_fresh_follows_the_seed_and_is_the_same_backward():
    function, x = compiled(lambda x: F.dropout(x, 0.25)), torch.ones(4000, requires_grad=True)
    torch.manual_seed(5)
    first, second = function(x), function(x)
    torch.manual_seed(5)
    assert torch.equal(function(x), first) and not torch.equal(first, second)
    assert 0.22 < (first == 0).float().mean() < 0.28
    first.sum().backward()
    assert_close(x.grad, first)


def test_attention_drops_the_same_weights_backward():
    q, k, v = leaf(2, 2, 9, 8), leaf(2, 2, 9, 8), leaf(2, 2, 9, 8)
    output = compiled(lambda *x: F.scaled_dot_product_attention(*x, dropout_p=0.5))(q, k, v)
    assert not torch.allclose(output, F.scaled_dot_product_attention(q, k, v), atol=0.1)
    gradient = torch.randn_like(output)
    output.backward(gradient)
    # The output is linear in v.
    assert_close((v * v.grad).sum(), (output * gradient).sum(), rtol=1e-4, atol=1e-4)


def test_buffers_change():
    def twice(model, x):
        (model(x).square().sum() + model(2 * x).sin().sum()).backward()

    compare(nn.Sequential(nn.Linear(8, 4, bias=False), nn.BatchNorm1d(4)), twice, leaf(6, 8))


def test_inputs_change_and_carry_gradients():
    def function(x, w, count):
        count += 1
        x[1:].mul_(w)
        return x * count

    def scenario(function, x, w, count):
        changed = x.clone()
        (function(changed, w, count).sum() + changed.square().sum()).backward()
        return changed

    compare(function, scenario, leaf(3, 2), leaf(2), torch.tensor(2))


def test_outputs_share_memory_as_in_pytorch():
    def function(x):
        y = x.exp()
        return x, x[1:].t(), x.detach(), y, y[0]

    def scenario(function, base):
        x = base.clone()[1:]
        same, view, detached, y, row = function(x)
        assert same is x and not detached.requires_grad
        assert view.data_ptr() == x[1:].data_ptr() and detached.data_ptr() == x.data_ptr()
        assert row.data_ptr() == y.data_ptr()
        (view.square().sum() + row.sum()).backward()
        return view, row

    compare(function, scenario, leaf(4, 2))


def test_an_output_may_change_before_the_backward_pass():
    def function(x, w):
        hidden = x @ w
        return hidden, hidden.sigmoid().sum()

    def scenario(function, x, w):
        hidden, loss = function(x, w)
        hidden /= 7
        loss.backward()

    compare(function, scenario, leaf(3, 4), leaf(4, 5))


def test_an_input_may_change_unless_the_backward_pass_needs_it():
    def scenario(function, x, w, shift):
        first, _ = function(x, w, shift)
        shift += 1
        first.sum().backward()

    def function(x, w, shift):
        return x * x + shift, w * w

    compare(function, scenario, leaf(3), leaf(3), torch.randn(3))
    x = torch.randn(3)
    output = compiled(torch.mul)(x, leaf(3))
    x += 1
    with pytest.raises(ncc.Error, match="modified by an inplace operation"):
        output.sum().backward()


@pytest.mark.parametrize("dynamic", [None, True])
def test_new_shapes_and_numbers(dynamic):
    def function(x, scale, shift):
        return x.flatten().cos() * scale + shift, 2 * x.shape[0], scale / 3

    def scenario(function, x):
        outcomes = []
        for rows, scale, shift in [(2, 0.1, 2), (3, 0.7, 3), (3, 0.3, 3), (2, 0.1, 2)]:
            output, count, third = function(x[:rows], scale, shift)
            assert (count, third) == (2 * rows, scale / 3)
            output.sum().backward()
            outcomes.append(output)
        return outcomes

    compare(function, scenario, leaf(4, 3), dynamic=dynamic)


def test_inputs_of_other_layouts_and_types():
    def function(x, half, ids, flags, turn, nothing):
        chosen = torch.where(flags, x, half.float()) * ids
        return torch.cat([chosen.flatten(), nothing]), ids + 1, ~flags, half * 2, turn * turn

    def scenario(function, x, half, *others):
        outputs = function(x.t()[:, ::2], half, *others)
        outputs[0].sum().backward()
        return outputs

    ids, flags = torch.tensor([[-3], [1 << 20]]), torch.tensor([True, False]).expand(2, 2)
    others = ids, flags, torch.randn(2, dtype=torch.complex64), torch.empty(0)
    compare(function, scenario, leaf(4, 2), leaf(2, 2, dtype=torch.bfloat16), *others)


def test_checkpointing_inside_and_outside():
    def inside(x):
        return checkpoint(torch.tanh, x.sin(), use_reentrant=False), x.cos()

    def outside(function, x):
        for _ in range(2):
            x = checkpoint(function, x, use_reentrant=False)[0]
        x.sum().backward()

    compare(inside, outside, leaf(4))


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()

    @staticmethod
    def backward(ctx, gradient):
        return 3 * gradient


def test_a_custom_backward_is_followed():
    compare(lambda x: StraightThrough.apply(4 * x) * x, step, leaf(5))


def test_second_derivatives_are_refused():
    x = leaf(3)
    with pytest.raises(ncc.Error, match="no second derivatives"):
        torch.autograd.grad(compiled(torch.sin)(x).sum(), x, create_graph=True)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (torch.tensor([1 << 31]), "does not fit in int32"),
        (torch.ones(2, dtype=torch.float64), "holds torch.float64"),
        (torch.ones(2, device="meta"), "is on the device meta"),
    ],
)
def test_inputs_that_ncc_cannot_hold_are_refused(x, message):
    with pytest.raises(ncc.Error, match=f"'input.x' .*{message}"):
        compiled(lambda x: x + 1)(x)


def test_an_index_out_of_range_is_refused_as_in_pytorch():
    def loss(table, ids, rows, targets):
        return F.cross_entropy(F.embedding(ids, table)[rows], targets)

    function, table, good = compiled(loss), leaf(5, 3), [[4, 0], [-2, 1], [2, -100]]
    assert_close(*(each(table, *map(torch.tensor, good)) for each in (function, loss)))
    for place, wrong, op in [(0, 5, "embedding"), (1, -3, "index"), (2, -1, "cross_entropy")]:
        indices = list(map(torch.tensor, good))
        indices[place][0] = wrong
        with pytest.raises(IndexError, match=rf"test_torch_backend.py:\d+: an index of {op}"):
            function(table, *indices)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x,
        lambda x: (x * 10_000).cumsum(0)[-1] % 7,
        lambda x: (x * 10_000).sum() - x**2,
        lambda x: (x * 1e5).long(),
    ],
)
def test_an_integer_that_outgrows_32_bits_is_refused(function):
    small, faster = torch.tensor([-300, 20, 7]), compiled(function)
    assert torch.equal(faster(small), function(small))
    with pytest.raises(ncc.Error, match=r"py:\d+: a result of \w+ does not fit in int32"):
        faster(torch.full((3,), 100_000))


def hooked(x):
    y = x * 2
    y.register_hook(lambda gradient: 3 * gradient)
    return y.sin()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (hooked, "register_hook"),
        (lambda x: torch.func.grad(lambda y: y.sin().sum())(x), "torch.func"),
        (lambda x: x[x > 0].sum(), "depends on data"),
    ],
)
def test_what_a_trace_cannot_hold_is_refused(function, message):
    with pytest.raises(ncc.Error, match=message):
        torch.compile(function, backend="ncc", fullgraph=True)(leaf(3))


def test_a_changed_input_that_overlaps_another_is_refused():
    x = torch.ones(4)
    with pytest.raises(ncc.Error, match="shares its memory"):
        compiled(lambda a, b: a.add_(1) * b)(x[:2], x[1:3])
    assert x.tolist() == [1, 1, 1, 1]


def test_an_unknown_op_is_named_with_its_line():
    with pytest.raises(ncc.Error, match=r"(?s)(?=.*linalg_inv)(?=.*test_torch_backend.py:\d+)"):
        compiled(lambda x: torch.linalg.inv(x))(torch.eye(3))


def test_options_show_what_was_fused(tmp_path, capsys):
    function = compiled(
        lambda x, w, t: F.cross_entropy(x @ w, t), remarks=True, keep=tmp_path / "kept", threads=2
    )
    function(leaf(6, 8), leaf(8, 11), torch.arange(6))
    assert "raise-loss: 11 classes" in capsys.readouterr().err
    (kept,) = (tmp_path / "kept").iterdir()
    assert "1 entry matches" in ncc._programs.run_compiler(["check", kept])
    with pytest.raises(Exception, match="has no option 'thread'"):
        compiled(torch.cos, thread=1)(leaf(3))


def test_memory_is_used_again_only_once_no_view_is_left():
    pool = Pool()
    first = pool.empty([1 << 16], torch.float32)
    address, view = first.data_ptr(), first[5:].detach()
    del first
    second = pool.empty([1 << 16], torch.float32)
    assert second.data_ptr() != address
    del view
    assert pool.empty([1 << 16], torch.float32).data_ptr() == address
