"""The numbers of derived entries, of `weights` and of the mask between documents."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

import ncc
import ncc.torch

SMALL = {
    "nanochat-jax": {
        "d_model": 16,
        "n_layers": 2,
        "n_heads": 2,
        "n_kv_heads": 1,
        "max_seq_len": 24,
    },
    "nanochat": {"n_embd": 24, "n_layer": 2, "n_head": 2, "n_kv_head": 1, "sequence_len": 24},
}
PARAMETERS = '%table: tensor<8x4xf32> {nc.name = "table", nc.role = "parameter"}, ' + (
    '%head: tensor<4x8xf32> {nc.name = "head", nc.role = "parameter"}'
)
TYPES = """
!ids = tensor<2x6xi32>
!stream = tensor<2x6x4xf32>
!logits = tensor<2x6x8xf32>
"""
FORWARD = f"""
func.func @forward({PARAMETERS}, %tokens: !ids {{nc.name = "tokens"}}) -> !logits {{
  %x = nc.gather %table, %tokens : tensor<8x4xf32>, !ids -> !stream
  %logits = nc.matmul %x, %head : !stream, tensor<4x8xf32> -> !logits
  return %logits : !logits
}}
"""
NOISY_FORWARD = """
func.func private @training_forward(%table: tensor<8x4xf32>, %head: tensor<4x8xf32>, %tokens: !ids,
                                    %seed: tensor<i32>) -> !logits {
  %logits = call @forward(%table, %head, %tokens) : (tensor<8x4xf32>, tensor<4x8xf32>, !ids) -> !logits
  %stream = nc.constant dense<0> : tensor<i32>
  %noise = nc.random %seed, %stream : tensor<i32>, tensor<i32> -> !logits
  %noisy = nc.mul %logits, %noise : !logits
  return %noisy : !logits
}
"""
# It reads no head, and lists its arguments in another order.
OWN_LOSS = """
func.func @loss(%tokens: !ids {nc.name = "tokens"}, %targets: !ids {nc.name = "targets"},
                %table: tensor<8x4xf32> {nc.name = "table", nc.role = "parameter"})
    -> (tensor<f32> {nc.name = "loss"}) {
  %a = nc.gather %table, %tokens : tensor<8x4xf32>, !ids -> !stream
  %b = nc.gather %table, %targets : tensor<8x4xf32>, !ids -> !stream
  %product = nc.mul %a, %b : !stream
  %loss = nc.reduce sum %product axes [0, 1, 2] : !stream -> tensor<f32>
  return %loss : tensor<f32>
}
"""
NOISY_LOSS = """
func.func private @training_loss(%tokens: !ids, %targets: !ids, %table: tensor<8x4xf32>,
                                 %seed: tensor<i32>) -> tensor<f32> {
  %plain = call @loss(%tokens, %targets, %table) : (!ids, !ids, tensor<8x4xf32>) -> tensor<f32>
  %offset = nc.convert %seed : tensor<i32> -> tensor<f32>
  %loss = nc.add %plain, %offset : tensor<f32>
  return %loss : tensor<f32>
}
"""


def with_random_weights(model):
    random = np.random.default_rng(0)
    infos = {name: x for entry in model.entries.values() for name, x in entry.arguments.items()}
    model.update({name: random.normal(0, 0.4, infos[name].shape) for name in model.parameters})
    return model


def compile_text(*functions, **keywords):
    Path("model.mlir").write_text(TYPES + "".join(functions))
    return with_random_weights(ncc.compile("model.mlir", threads=1, **keywords))


def random_batch(rows, length, classes):
    tokens, targets = np.random.default_rng(1).integers(classes, size=(2, rows, length))
    return {"tokens": tokens, "targets": targets}


def logits_in_torch(w, tokens):
    """What test/lit/models/Inputs/forward.mlir computes."""
    x = w["a"][tokens] + w["b"]
    x = x + torch.tanh(x @ w["c"].T) @ w["d"]
    return functional.rms_norm(x, [16], w["e"], 1e-6) @ w["f"] + w["g"]


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_steps_are_pytorchs(root, optimizer):
    text = (root / "test/lit/models/Inputs/forward.mlir").read_text()
    Path("model.mlir").write_text(text.replace('nc.name = "b",', 'nc.name = "b", nc.frozen,'))
    settings = {"learning_rate": 0.01, "min_lr_ratio": 1, "grad_clip_norm": 0.5}
    model = ncc.compile(
        "model.mlir", entries=["train_step"], threads=1, optimizer=optimizer, **settings
    )
    start = {name: x.copy() for name, x in with_random_weights(model).parameters.items()}
    w = {name: torch.tensor(x, requires_grad=name != "b") for name, x in start.items()}
    hidden = "cd" if optimizer == "muon" else ""
    matrices = [w[name] for name in "acdf" if name not in hidden]
    groups = [{"params": matrices}, {"params": [w["e"], w["g"]], "weight_decay": 0}]
    optimizers = [torch.optim.AdamW(groups, 0.01, (0.9, 0.95), weight_decay=0.1)]
    if hidden:
        optimizers.append(torch.optim.Muon([w["c"], w["d"]], 0.01, adjust_lr_fn="match_rms_adamw"))

    batch = random_batch(4, 8, 256)
    batch["targets"][0, :5] = -100
    weights = np.random.default_rng(2).uniform(-1, 2, (4, 8))
    for _ in range(3):
        logits = logits_in_torch(w, torch.tensor(batch["tokens"])).transpose(1, 2)
        each = functional.cross_entropy(logits, torch.tensor(batch["targets"]), reduction="none")
        loss = (each * torch.tensor(weights)).sum() / 27
        loss.backward()
        assert torch.nn.utils.clip_grad_norm_(w.values(), 0.5) > 0.5
        for theirs in optimizers:
            theirs.step()
            theirs.zero_grad()
        ours = model.train_step(**batch, weights=weights)["loss"]
        assert ours == pytest.approx(loss.item(), rel=1e-3)

    # PyTorch orthogonalizes in bf16.
    tolerance = 0.03 if hidden else 1e-4
    for name, before in start.items():
        change = w[name].detach().numpy() - before
        miss = model.parameters[name] - before - change
        assert np.linalg.norm(miss) <= tolerance * np.linalg.norm(change), name


def test_the_default_init_tells_gains_from_biases(root):
    model = ncc.compile(root / "test/lit/models/Inputs/forward.mlir", threads=1)
    model.init()
    assert (model.parameters["e"] == 1).all() and (model.parameters["g"] == 0).all()
    for name in "abcdf":
        assert model.parameters[name].std() == pytest.approx(0.02, rel=0.2)


def test_training_draws_anew_at_each_step_and_evaluation_draws_nothing():
    batch = random_batch(2, 6, 8)
    plain = compile_text(FORWARD).loss(**batch)["loss"]
    model = compile_text(FORWARD, NOISY_FORWARD, learning_rate=0)
    assert model.loss(**batch)["loss"] == plain
    losses = [float(model.train_step(**batch, seed=seed)["loss"]) for seed in (7, 7, 7)]
    model.state["step"] = np.int32(1)
    assert model.train_step(**batch, seed=7)["loss"] == losses[1]
    model.state["step"] = np.int32(0)
    losses.append(float(model.train_step(**batch, seed=8)["loss"]))
    assert len({float(plain), *losses}) == 5


def test_pytorchs_loop_draws_anew_at_each_call():
    batch = random_batch(2, 6, 8)
    model = compile_text(FORWARD, NOISY_FORWARD, entries=["loss", "grad"])
    loss = ncc.torch.Loss(model)
    torch.manual_seed(0)
    first, second = loss(**batch), loss(**batch)
    torch.manual_seed(0)
    assert loss(**batch) == first != second
    with torch.no_grad():
        assert loss(**batch).item() == model.loss(**batch)["loss"]


def test_a_loss_of_the_modules_own_is_what_trains():
    batch = random_batch(2, 6, 8)
    model = compile_text(FORWARD, OWN_LOSS, NOISY_LOSS)
    table, head = (model.parameters[name].copy() for name in ("table", "head"))
    expected = np.zeros_like(table)
    np.add.at(expected, batch["tokens"], table[batch["targets"]])
    np.add.at(expected, batch["targets"], table[batch["tokens"]])
    results = model.grad(**batch, seed=100)
    assert set(results) == {"loss", "grad.table"}
    np.testing.assert_allclose(results["grad.table"], expected, atol=1e-5)
    assert results["loss"] == pytest.approx(model.loss(**batch)["loss"] + 100)
    model.train_step(**batch)
    assert (model.parameters["head"] == head).all() and (model.parameters["table"] != table).all()


def test_a_training_function_of_another_type_is_refused():
    wrong = NOISY_FORWARD.replace("%seed: tensor<i32>)", "%seed: tensor<i32>, %more: tensor<i32>)")
    with pytest.raises(ncc.CompileError, match="@training_forward must take the arguments"):
        compile_text(FORWARD, wrong, entries=["grad"])


@pytest.mark.parametrize("family", SMALL)
def test_weights_scale_each_targets_loss_and_gradient(family):
    config = {"model": family, "vocab_size": 32, "batch_size": 4, **SMALL[family]}
    model = ncc.compile(config, entries=["loss", "grad"], threads=1, micro_batch_size=3)
    with_random_weights(model)
    batch = random_batch(4, 24, 32)
    batch["targets"][:, :4] = -1
    weights = np.random.default_rng(2).normal(size=(4, 24))
    each = model.loss(**batch)["token_losses"]
    expected = (each * weights).sum() / 80
    weights[:, :4] = np.nan
    assert model.loss(**batch, weights=weights)["loss"] == pytest.approx(expected, abs=1e-5)

    # A weight of 2 on half of the targets, and of 0 on the rest, is that half's own mean.
    weights[:2, 4:], weights[2:, 4:] = 2, 0
    weighted = model.grad(**batch, weights=weights)
    batch["targets"][2:] = -1
    for name, value in model.grad(**batch).items():
        np.testing.assert_allclose(weighted[name], value, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "family, keys",
    [
        ("nanochat", {}),
        ("nanochat-jax", {}),
        ("nanochat-jax", {"sliding_window_size": 3, "n_global_tokens": 2}),
    ],
)
def test_a_packed_document_has_the_logits_that_it_has_alone(family, keys):
    config = {"model": family, "vocab_size": 32, "batch_size": 1, **SMALL[family], **keys}
    plain, masked = (
        with_random_weights(ncc.compile(config, entries=["forward"], threads=1, mask_documents=on))
        for on in (False, True)
    )
    row = random_batch(1, 24, 23)["tokens"]
    # The row begins inside a document.
    edges = [0, 7, 8, 17, 24]
    row[0, edges[1:-1]] = 23
    packed = masked.forward(tokens=row)["logits"][0]
    for start, end in zip(edges, edges[1:], strict=False):
        alone = plain.forward(tokens=np.roll(row, -start))["logits"][0, : end - start]
        np.testing.assert_allclose(packed[start:end], alone, atol=2e-4)
    assert np.abs(packed - plain.forward(tokens=row)["logits"][0]).max() > 0.1
