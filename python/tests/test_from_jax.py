"""ncc.from_jax against the function that it imports."""

import re
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from jax_models import (
    LENGTH,
    VOCABULARY,
    LinenModel,
    gemma_model,
    linen_model,
    nnx_model,
    random_tokens,
    random_weights,
    vmapped_model,
)

import ncc
from ncc._programs import run_compiler

sys.path.append(str(Path(__file__).resolve().parents[2] / "bench/reference"))
from backends import Jax
from nanochat_gpt import Nanochat
from nanochat_jax import NanochatJax
from peer import random_inputs

TOKENS, TARGETS = random_tokens(), random_tokens(seed=1)
TARGETS[0, :5] = -100


def reference_model(model):
    inputs = random_inputs(model, 0)
    return partial(model.logits, Jax()), {name: inputs[name] for name in model.shapes()}


MODELS = {
    "linen": lambda: linen_model(LinenModel()),
    "nnx": nnx_model,
    "gemma": gemma_model,
    "vmapped": vmapped_model,
    "nanochat-jax": lambda: reference_model(
        NanochatJax(VOCABULARY, 32, 1, 4, 2, LENGTH, sliding_window_size=6)
    ),
    "nanochat": lambda: reference_model(Nanochat(LENGTH, VOCABULARY, 2, 2, 1, 32)),
}


def masked_mean(losses, targets):
    return jnp.where(targets >= 0, losses, 0).sum() / (targets >= 0).sum()


def cross_entropy(apply, params, tokens, targets):
    losses = optax.softmax_cross_entropy_with_integer_labels(apply(params, tokens), targets)
    return masked_mean(losses, targets)


def by_name(tree):
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in leaves}


def quickly(function, *arguments):
    lowered = jax.jit(function).lower(*arguments)
    return lowered.compile({"xla_backend_optimization_level": 0})(*arguments)


def assert_agrees(model, loss, params, tokens=TOKENS, targets=TARGETS):
    expected, gradients = quickly(jax.value_and_grad(loss), params, tokens, targets)
    results = model.grad(tokens=tokens, targets=targets)
    assert results.pop("loss") == pytest.approx(float(expected), rel=1e-5)
    gradients = by_name(gradients)
    assert set(results) == {f"grad.{name}" for name in gradients}
    # A gradient that is zero but for rounding, as that of the keys' bias, has no size of its own.
    floor = 1e-2 * max(np.abs(x).max() for x in gradients.values())
    for name, wanted in gradients.items():
        error = np.abs(results[f"grad.{name}"] - np.asarray(wanted)).max()
        assert error <= 1e-4 * max(np.abs(wanted).max(), floor), name


def tiny(middle=jnp.tanh):
    shapes = {"table": np.empty((VOCABULARY, 8), "f"), "head": [np.empty((8, VOCABULARY), "f")]}
    return lambda w, tokens: middle(jnp.take(w["table"], tokens, 0)) @ w["head"][0], random_weights(
        shapes
    )


@pytest.mark.parametrize("kind", MODELS)
def test_a_decoder_has_jaxs_gradients_is_fused_and_decodes_with_a_cache(kind, capsys):
    apply, params = MODELS[kind]()
    model = ncc.from_jax(apply, params, TOKENS, entries="grad", options=["--remarks"])
    remarks = capsys.readouterr().err
    assert re.search(r"(jax_models|layers|backends)\.py:\d+.*raise-attention: causal", remarks)
    assert "raise-loss:" in remarks and re.search("raise-(layer|rms)-norm:", remarks)
    assert "raise-rope:" in remarks or kind in ("linen", "vmapped")
    assert not re.search("raise-.* declined|reads . tensor", remarks)
    assert_agrees(model, partial(cross_entropy, apply), params)

    (score,) = model.score([TOKENS[0].tolist()])
    logs = jax.nn.log_softmax(quickly(apply, params, TOKENS)[0])
    np.testing.assert_allclose(
        score.logprobs, logs[np.arange(LENGTH - 1), TOKENS[0, 1:]], atol=2e-4
    )
    assert "without a cache" not in capsys.readouterr().err


def test_scanned_layers_are_calls_and_their_gradient_is_linear_in_depth():
    model = ncc.from_jax(*linen_model(LinenModel(depth=6)), TOKENS, entries="loss")
    assert model.source.count("func.func private @step") == 1
    assert model.source.count("call @step") == 6
    assert model.parameters["params.layers.Dense_0.kernel"].shape == (6, 24, 48)
    Path("model.mlir").write_text(model.source)
    run_compiler(["compile", "model.mlir", "--entry=grad", "--dump-dir=passes"])
    graph = next(Path("passes").glob("*autodiff*")).read_text()
    assert len(re.findall(r"= nc\..*-> tensor<6x24x48xf32>", graph, re.MULTILINE)) == 1


LOSSES = {
    "integer labels": lambda logits, targets: masked_mean(
        optax.softmax_cross_entropy_with_integer_labels(logits, targets), targets
    ),
    "smoothed labels": lambda logits, targets: optax.softmax_cross_entropy(
        logits, optax.smooth_labels(jax.nn.one_hot(targets, VOCABULARY), 0.1)
    ).mean(),
    "z-loss": lambda logits, targets: jnp.mean(
        jax.nn.logsumexp(logits, -1) ** 2 * 0.01
        - jnp.take_along_axis(jax.nn.log_softmax(logits), targets.clip(0)[..., None], -1)[..., 0]
    ),
    "indexed rows": lambda logits, targets: (
        -jnp.mean(
            jax.nn.log_softmax(logits.reshape(-1, VOCABULARY))[
                jnp.arange(targets.size), targets.ravel()
            ]
        )
    ),
}


@pytest.mark.parametrize("kind", LOSSES)
def test_a_loss_of_ones_own_is_fused_and_follows_the_batch_size(kind, capsys):
    apply, params = tiny()

    def loss(params, tokens, targets):
        return LOSSES[kind](apply(params, tokens), targets)

    traced = ncc.from_jax(apply, params, random_tokens(rows=3), loss, entries="forward")
    Path("model.mlir").write_text(traced.source)
    model = ncc.compile("model.mlir", entries="grad", batch_size=2, options=["--remarks"])
    model.update(by_name(params))
    assert "raise-loss:" in capsys.readouterr().err
    assert_agrees(model, loss, params)


def test_training_follows_optax_and_the_weights_go_back_into_the_pytree():
    apply, params = tiny()
    settings = {"learning_rate": 0.01, "min_lr_ratio": 1, "weight_decay": 0, "grad_clip_norm": 1e9}
    model = ncc.from_jax(apply, params, TOKENS, **settings)
    optimizer = optax.adam(0.01, 0.9, 0.95)

    def train(params):
        state = optimizer.init(params)
        for _ in range(3):
            gradients = jax.grad(partial(cross_entropy, apply))(params, TOKENS, TARGETS)
            updates, state = optimizer.update(gradients, state)
            params = optax.apply_updates(params, updates)
        return params

    for _ in range(3):
        model.train_step(tokens=TOKENS, targets=TARGETS)
    trained = ncc.to_jax(model, params)
    model.train_step(tokens=TOKENS, targets=TARGETS)
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-5), trained, quickly(train, params))
    narrow = ncc.to_jax(model, jax.tree.map(partial(jnp.asarray, dtype=jnp.bfloat16), params))
    assert isinstance(narrow["table"], jax.Array) and narrow["table"].dtype == jnp.bfloat16
    with pytest.raises(ncc.Error, match="no parameter 'other'"):
        ncc.to_jax(model, {"other": params["table"]})
    with pytest.raises(ncc.Error, match="tokens"):
        model.forward(tokens=TOKENS + VOCABULARY)


class Shared(nnx.Module):
    def __init__(self):
        self.embed = self.head = nnx.Embed(VOCABULARY, 8, rngs=nnx.Rngs(0))
        self.scale = nnx.Variable(jnp.full((8, 8), 0.3))
        self.dropout = nnx.Dropout(0.5, rngs=nnx.Rngs(1))

    def __call__(self, tokens):
        return self.head.attend(self.dropout(self.embed(tokens)) @ self.scale[...])


def test_an_nnx_module_keeps_shared_and_untrained_variables_and_draws_anew():
    module = Shared()
    model = ncc.from_jax(lambda module, tokens: module(tokens), module, TOKENS, learning_rate=0.01)
    first, second = (model.grad(tokens=TOKENS, targets=TARGETS, seed=seed) for seed in (0, 1))
    assert list(first) == ["loss", "grad.embed.embedding.value"]
    assert first["loss"] != second["loss"]
    model.train_step(tokens=TOKENS, targets=TARGETS)
    trained = ncc.to_jax(model, module)
    assert trained.embed is trained.head and (trained.scale[...] == module.scale[...]).all()
    assert (trained.embed.embedding[...] == model.parameters["embed.embedding.value"]).all()
    assert (trained.embed.embedding[...] != module.embed.embedding[...]).any()


def test_a_function_that_takes_a_key_has_dropout_only_in_training(capsys):
    plain, params = linen_model(LinenModel())

    def apply(params, tokens, key=None):
        if key is None:
            return plain(params, tokens)
        return LinenModel(dropout=0.2).apply(params, tokens, rngs={"dropout": key})

    model = ncc.from_jax(apply, params, TOKENS, entries=["loss", "grad"], options=["--remarks"])
    assert re.search("raise-attention: causal.*with a gate", capsys.readouterr().err)
    batch = {"tokens": TOKENS, "targets": TARGETS}
    expected = float(quickly(partial(cross_entropy, plain), params, TOKENS, TARGETS))
    assert model.loss(**batch)["loss"] == pytest.approx(expected, rel=1e-5)
    losses = [float(model.grad(**batch, seed=seed)["loss"]) for seed in (0, 1, 0)]
    assert losses[0] == losses[2] != losses[1] != pytest.approx(expected, rel=1e-4)


def test_a_fixed_key_gives_jaxs_own_mask_and_a_warning():
    apply, params = tiny(lambda x: x * jax.random.bernoulli(jax.random.PRNGKey(3), 0.5, x.shape))
    with pytest.warns(UserWarning, match="the same in every step"):
        model = ncc.from_jax(apply, params, TOKENS, entries="grad")
    assert_agrees(model, partial(cross_entropy, apply), params)


def test_what_gets_no_gradient_is_frozen():
    base = np.random.default_rng(0).normal(size=(VOCABULARY, VOCABULARY)).astype("f")
    _, params = tiny()

    def apply(params, tokens):
        table = jax.lax.stop_gradient(params["table"])
        return table[tokens] @ params["head"][0] + jnp.asarray(base)[tokens]

    model = ncc.from_jax(apply, params, TOKENS)
    assert set(model.parameters) == {"table", "head.0", "captured.0"}
    np.testing.assert_allclose(
        model.forward(tokens=TOKENS)["logits"], apply(params, TOKENS), 1e-5, 1e-6
    )
    model.train_step(tokens=TOKENS, targets=TARGETS)
    changed = jax.tree.map(lambda a, b: bool((a != b).any()), ncc.to_jax(model, params), params)
    assert changed == {"table": False, "head": [True]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tokens": TOKENS[0]}, r"tokens must be integers of the shape \[batch, time\]"),
        ({"apply": lambda w, tokens: w["table"]}, r"logits of the shape .* not \[50, 8\]"),
        ({"apply": LinenModel(), "params": {}}, "hold no array"),
        ({"loss": lambda w, tokens, targets: w["table"]}, r"must give a scalar, not \[50, 8\]"),
        ({"params": {"a.b": 1.0, "a": {"b": 2.0}}}, "two leaves .* named 'a.b'"),
        ({"params": jax.eval_shape(lambda: jnp.ones(2))}, "has only a shape"),
    ],
)
def test_bad_input_is_named(change, message):
    apply, params = tiny()
    with pytest.raises(ncc.Error, match=message):
        ncc.from_jax(**{"apply": apply, "params": params, "tokens": TOKENS} | change)
