"""ncc.from_torch against the module that it imports."""

import copy
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hf_models import (
    DECODERS,
    VOCABULARY,
    assert_same_gradients,
    gradients_of,
    random_tokens,
    small_model,
)
from torch import nn

import ncc

TOKENS, TARGETS = random_tokens(), random_tokens(seed=1)
TARGETS[0, :5] = -100
SCALE = 1.0


def cross_entropy(module, tokens, targets):
    output = module(tokens)
    return F.cross_entropy(getattr(output, "logits", output).flatten(0, 1), targets.flatten())


def compiled_gradients(model, tokens=TOKENS, targets=TARGETS):
    results = model.grad(tokens=tokens, targets=targets)
    loss = results.pop("loss")
    return loss, {name.removeprefix("grad."): value for name, value in results.items()}


def assert_agrees(model, module, loss=cross_entropy, tokens=TOKENS, targets=TARGETS):
    expected = loss(module, tokens, targets)
    actual, gradients = compiled_gradients(model, tokens, targets)
    assert actual == pytest.approx(expected.item(), rel=1e-5)
    assert_same_gradients(gradients, gradients_of(module, expected))


class Tiny(nn.Module):
    def __init__(self, middle=torch.tanh):
        super().__init__()
        torch.manual_seed(0)
        self.table = nn.Embedding(VOCABULARY, 16)
        self.middle = middle
        self.head = nn.Linear(16, VOCABULARY)

    def forward(self, tokens):
        return self.head(self.middle(self.table(tokens))) * SCALE


class MaskInBuffer(nn.Module):
    """nanoGPT's attention."""

    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(16, 48)
        self.register_buffer("mask", torch.ones(256, 256).tril().view(1, 1, 256, 256))

    def forward(self, x):
        rows, length, _ = x.shape
        q, k, v = self.qkv(x).view(rows, length, 3, 2, 8).permute(2, 0, 3, 1, 4)
        scores = (q @ k.mT).masked_fill(self.mask[:, :, :length, :length] == 0, -torch.inf)
        return (scores.softmax(-1) @ v).transpose(1, 2).reshape(x.shape)


@pytest.mark.parametrize("kind", DECODERS)
def test_a_decoder_has_pytorchs_gradients_with_attention_and_loss_fused(kind, capsys):
    module = small_model(kind)
    model = ncc.from_torch(module, TOKENS, entries=["forward", "grad"], options=["--remarks"])
    remarks = capsys.readouterr().err
    assert re.search(r"modeling_\w+\.py:\d+|sdpa_attention\.py:\d+", remarks)
    assert "raise-attention: causal" in remarks and "raise-loss:" in remarks
    assert list(model.parameters) == [name for name, _ in module.named_parameters()]
    assert_agrees(model, module)
    logits = model.forward(tokens=TOKENS)["logits"]
    np.testing.assert_allclose(logits, module(TOKENS).logits.detach(), atol=1e-4)


def test_equal_layers_are_calls_of_one_function():
    source = ncc.from_torch(
        small_model("llama", num_hidden_layers=3), TOKENS, entries="loss"
    ).source
    assert source.count("func.func private @LlamaDecoderLayer") == 1
    assert source.count("call @LlamaDecoderLayer") == 3
    assert "%mlp.up_proj.weight" in source


def test_training_follows_pytorchs_adamw_and_leaves_the_module_alone():
    module = Tiny()
    before = copy.deepcopy(module)
    settings = {"learning_rate": 0.01, "min_lr_ratio": 1, "weight_decay": 0, "grad_clip_norm": 1e9}
    model = ncc.from_torch(module, TOKENS, **settings)
    twin = copy.deepcopy(module)
    optimizer = torch.optim.AdamW(twin.parameters(), 0.01, (0.9, 0.95), weight_decay=0)
    for _ in range(3):
        model.train_step(tokens=TOKENS, targets=TARGETS)
        optimizer.zero_grad()
        cross_entropy(twin, TOKENS, TARGETS).backward()
        optimizer.step()
    torch.testing.assert_close(module.state_dict(), before.state_dict(), rtol=0, atol=0)
    ncc.to_torch(model, module)
    torch.testing.assert_close(module.state_dict(), twin.state_dict(), rtol=0, atol=1e-5)


def test_a_loss_of_ones_own_sees_transformers_shifted_labels(capsys):
    def loss(module, tokens, targets):
        return module(tokens, labels=targets).loss

    module = small_model("llama")
    model = ncc.from_torch(module, TOKENS, loss, entries=["grad"], options=["--remarks"])
    assert "raise-loss:" in capsys.readouterr().err
    assert_agrees(model, module, loss)


def test_a_loss_may_close_over_a_parameter_and_over_other_tensors():
    module = Tiny()
    weight, anchor, alias = (
        module.head.weight,
        torch.randn(VOCABULARY, 16),
        module.table.weight.data,
    )

    def loss(module, tokens, targets):
        penalty = (weight - anchor).square().mean() + (weight * alias).mean()
        return cross_entropy(module, tokens, targets) + penalty

    assert_agrees(ncc.from_torch(module, TOKENS, loss, entries=["grad"]), module, loss)


def test_frozen_parameters_and_buffers_do_not_move():
    class Shift(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("table", torch.randn(100, 16))

        def forward(self, x):
            return x + self.table[: x.shape[1]]

    module = Tiny(Shift())
    module.table.requires_grad_(False)
    model = ncc.from_torch(module, TOKENS)
    assert_agrees(model, module)
    model.train_step(tokens=TOKENS, targets=TARGETS)
    assert np.array_equal(model.parameters["table.weight"], module.table.weight)
    assert np.array_equal(model.parameters["middle.table"], module.middle.table)
    assert not np.array_equal(model.parameters["head.weight"], module.head.weight.detach())


def test_a_mask_in_a_buffer_becomes_a_range(capsys):
    module = Tiny(MaskInBuffer())
    model = ncc.from_torch(module, TOKENS, entries=["grad"], options=["--remarks"])
    assert "raise-attention: causal" in capsys.readouterr().err
    assert len(model.source) < 20_000 and "middle.mask" not in model.parameters
    assert_agrees(model, module)


@pytest.mark.parametrize(
    "matrix",
    [
        torch.ones(40, 50).tril(3).triu(-7),
        torch.full((50, 40), -torch.inf).triu(1),
        torch.ones(2, 40, 40, dtype=torch.bool).triu(-2),
        torch.arange(50).expand(40, 50),
        torch.block_diag(torch.ones(20, 20), torch.ones(20, 20)),
    ],
)
def test_a_buffer_with_structure_keeps_its_values(matrix):
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.ones(()))
            self.register_buffer("matrix", matrix)

        def forward(self, tokens):
            return self.gain * self.matrix.flatten() + tokens[..., None]

    tokens = torch.zeros(1, 1, dtype=torch.int64)
    model = ncc.from_torch(Reader(), tokens, entries=["forward"])
    assert np.array_equal(model.forward(tokens=tokens)["logits"][0, 0], matrix.flatten().float())


def test_dropout_acts_in_training_alone():
    module = Tiny(nn.Dropout(0.5))
    model = ncc.from_torch(module, TOKENS, learning_rate=0)
    assert module.training and module.middle.training
    batch = {"tokens": TOKENS, "targets": TARGETS}
    quiet = cross_entropy(module.eval(), TOKENS, TARGETS).item()
    assert model.loss(**batch)["loss"] == pytest.approx(quiet, rel=1e-5)
    losses = {float(model.train_step(**batch)["loss"]) for _ in range(3)}
    assert len(losses) == 3 and all(abs(each - quiet) > 1e-4 for each in losses)


def test_gradients_survive_an_import_under_no_grad():
    module = Tiny()
    with torch.no_grad():
        model = ncc.from_torch(module, TOKENS.numpy(), entries=["grad"])
    assert_agrees(model, module)


def test_a_saved_model_opens_at_another_batch_size():
    module = small_model("gpt2")
    ncc.from_torch(module, TOKENS, entries=["forward"]).save("saved")
    model = ncc.compile("./saved", entries=["grad"], batch_size=2)
    assert_agrees(model, module, tokens=TOKENS[:2], targets=TARGETS[:2])


def test_an_id_past_the_table_is_refused_as_in_pytorch():
    model = ncc.from_torch(Tiny(), TOKENS, entries=["forward"])
    with pytest.raises(ncc.Error, match="tokens"):
        model.forward(tokens=TOKENS + VOCABULARY)


def test_rows_longer_than_the_table_of_positions_are_refused():
    with pytest.raises(ncc.Error, match="row 64 of a table of 64"):
        ncc.from_torch(small_model("gpt2"), random_tokens(length=65))


def test_the_cache_spares_the_export_and_sees_every_edit(monkeypatch):
    exports = []
    export = torch.export.export
    monkeypatch.setattr(
        torch.export, "export", lambda *a, **k: exports.append(1) or export(*a, **k)
    )
    offset = torch.zeros(16)
    module = Tiny(lambda x: x.sin() + offset)

    def exports_again():
        exports.clear()
        assert_agrees(ncc.from_torch(module, TOKENS, entries=["grad"]), module)
        return bool(exports)

    assert exports_again()
    module.head.weight.data.mul_(2)
    assert not exports_again()
    monkeypatch.setitem(globals(), "SCALE", 0.5)
    assert exports_again()
    offset[3] = 1
    assert exports_again()
    module.table.padding_idx = int(TOKENS[1, 1])
    assert exports_again()
    module.head.bias.requires_grad_(False)
    assert exports_again()
    assert not exports_again()


def test_a_module_that_remembers_a_table_is_left_as_it_was():
    class Lazy(nn.Module):
        table = None

        def forward(self, x):
            if self.table is None:
                self.table = torch.arange(16.0).cos()
            return x * self.table

    module = Tiny(Lazy())
    assert_agrees(ncc.from_torch(module, TOKENS, entries=["grad"]), module)


def test_a_hook_on_a_gradient_is_refused():
    module = Tiny()
    module.head.bias.register_hook(torch.zeros_like)
    with pytest.raises(ncc.Error, match=r"'head\.bias' has a hook"):
        ncc.from_torch(module, TOKENS)


OUTSIDE = torch.ones(16, requires_grad=True)


@pytest.mark.parametrize(
    ("middle", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, r"test_from_torch\.py:\d+: a branch or a shape"),
        (lambda x: x * OUTSIDE, "no parameter of the module"),
        (nn.BatchNorm1d(12), "changes 'middle."),
        (lambda x: x[:, 0], r"\[batch, time, vocabulary\], not \[3, 97\]"),
        (lambda x: torch.special.airy_ai(x) + torch.linalg.qr(x.mT).Q.mT, r"(?s)airy_ai.*qr"),
    ],
)
def test_what_cannot_be_imported_is_refused_with_its_cause(middle, message):
    with pytest.raises(ncc.Error, match=message):
        ncc.from_torch(Tiny(middle), TOKENS)
