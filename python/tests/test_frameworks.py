"""Tensors and modules of PyTorch and JAX, with a compiled model."""

import jax
import numpy as np
import pytest

import ncc


@pytest.fixture
def torch():
    import torch

    torch.set_num_threads(1)
    return torch


@pytest.fixture
def loss(model, torch):
    from ncc.torch import Loss

    return Loss(model)


def test_torch_tensors_are_used_in_place(model, batch, torch):
    weights = {name: torch.tensor(value) for name, value in model.parameters.items()}
    tensors = {name: torch.from_numpy(value) for name, value in batch.items()}
    before = model.loss(**batch)["loss"]
    assert model.train_step(**weights, **tensors)["loss"] == pytest.approx(before, rel=1e-5)
    assert model.loss(**weights, **tensors)["loss"] < before
    assert model.loss(**batch)["loss"] == before
    with pytest.raises(ncc.Error, match="'tokens' holds float32"):
        model.forward(tokens=tensors["tokens"].bfloat16())


def test_jax_arrays_go_both_ways_without_copies(model, batch):
    arrays = {name: jax.numpy.asarray(value) for name, value in batch.items()}
    borrowed = model.loss._borrowable("tokens", arrays["tokens"])
    assert borrowed.ctypes.data == arrays["tokens"].unsafe_buffer_pointer()
    losses = model.loss(**arrays)["token_losses"]
    np.testing.assert_array_equal(losses, model.loss(**batch)["token_losses"])
    assert jax.numpy.from_dlpack(losses).unsafe_buffer_pointer() == losses.ctypes.data
    with pytest.raises(ncc.Error, match="updates 'step' in place"):
        model.train_step(**arrays, step=jax.numpy.int32(3))


def test_gradients_scale_and_accumulate(model, loss, batch):
    other = {name: value[::-1, ::-1] for name, value in batch.items()}
    first, second = model.grad(**batch), model.grad(**other)
    (2 * loss(**batch) - loss(*(value.copy() for value in other.values()))).backward()
    assert set(loss.state_dict()) == set(model.parameters)
    for name, parameter in loss.named_parameters():
        expected = 2 * first[f"grad.{name}"] - second[f"grad.{name}"]
        np.testing.assert_allclose(parameter.grad, expected, atol=1e-6)


def test_a_torch_loop_trains_the_model(model, loss, batch, torch):
    tokens, targets = (torch.from_numpy(value).long() for value in batch.values())
    frozen = next(loss.parameters()).requires_grad_(False)
    start = frozen.clone()
    optimizer = torch.optim.AdamW(loss.parameters(), 0.01)
    before = loss(tokens, targets).item()
    for _ in range(20):
        optimizer.zero_grad()
        loss(tokens, targets).backward()
        optimizer.step()
    with torch.no_grad():
        after = loss(tokens, targets).item()
    assert after < before - 1
    assert model.loss(**batch)["loss"] == after
    assert torch.equal(frozen, start)
