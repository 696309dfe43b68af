"""Edits of attention, written as plain PyTorch: right gradients, in linear memory."""

import json
import math

import pytest
import torch
import torch.nn.functional as F
from hf_models import assert_same_gradients, gradients_of
from torch import nn

import ncc
from ncc._programs import run_compiler
from ncc.torch.importer import Import

HEADS, PAD, BOS = 2, 0, 1
LOWEST = torch.finfo(torch.float32).min
EDITS = {}


def edit(function):
    EDITS[function.__name__] = function
    return function


class Model(nn.Module):
    def __init__(self, attend, vocabulary, width):
        super().__init__()
        torch.manual_seed(0)
        self.attend = attend
        self.table = nn.Embedding(vocabulary, width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.gate = nn.Linear(width, HEADS)
        self.per_head = nn.Parameter(torch.randn(HEADS))
        self.buckets = nn.Embedding(16, HEADS)
        self.q_norm, self.k_norm = nn.RMSNorm(width // HEADS), nn.RMSNorm(width // HEADS)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.head = nn.Linear(width, vocabulary, bias=False)

    def forward(self, tokens):
        x = self.table(tokens)
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.attend(self, tokens, x, q, k, v).transpose(1, 2).flatten(2)
        return self.head(x + self.mlp(x))


def distance(tokens):
    positions = torch.arange(tokens.size(1))
    return positions[:, None] - positions


def causal_scores(tokens, q, k):
    return (q @ k.mT / math.sqrt(q.size(-1))).masked_fill(distance(tokens) < 0, -math.inf)


def unedited(m, tokens, x, q, k, v):
    return causal_scores(tokens, q, k).softmax(-1) @ v


@edit
def padding(m, tokens, x, q, k, v):
    seen = (distance(tokens) >= 0) & (tokens != PAD)[:, None, None, :]
    return F.scaled_dot_product_attention(q, k, v, attn_mask=seen)


@edit
def finite_padding(m, tokens, x, q, k, v):
    seen = (distance(tokens) >= 0) & (tokens != PAD)[:, None, None, :]
    return (q @ k.mT * 0.2 + torch.where(seen, 0.0, LOWEST)).softmax(-1) @ v


@edit
def padding_without_nans(m, tokens, x, q, k, v):
    scores = causal_scores(tokens, q, k).masked_fill((tokens == PAD)[:, None, None, :], -math.inf)
    return scores.softmax(-1).nan_to_num() @ v


@edit
def documents(m, tokens, x, q, k, v):
    ids = (tokens == BOS).cumsum(1)
    apart = ids[:, None, :, None] != ids[:, None, None, :]
    return causal_scores(tokens, q, k).masked_fill(apart, -math.inf).softmax(-1) @ v


@edit
def relative_bias(m, tokens, x, q, k, v):
    far = distance(tokens).clamp(min=0)
    wide = (4 + torch.log(far.clamp(min=4).float() / 4) * 2.9).long().clamp(max=15)
    bias = m.buckets(torch.where(far < 4, far, wide)).permute(2, 0, 1)
    return (causal_scores(tokens, q, k) + bias).softmax(-1) @ v


@edit
def learned_slopes(m, tokens, x, q, k, v):
    penalty = m.per_head.exp()[:, None, None] * distance(tokens) / 16
    return (causal_scores(tokens, q, k) - penalty).softmax(-1) @ v


@edit
def forget_gate(m, tokens, x, q, k, v):
    decay = F.logsigmoid(m.gate(x) + 3).cumsum(1).transpose(1, 2)
    return (causal_scores(tokens, q, k) + decay[..., None] - decay[..., None, :]).softmax(-1) @ v


@edit
def sink_column(m, tokens, x, q, k, v):
    scores = causal_scores(tokens, q, k)
    both = torch.cat([scores, m.per_head.view(1, -1, 1, 1).expand(*scores.shape[:3], 1)], -1)
    return (both - both.max(-1, keepdim=True).values).softmax(-1)[..., :-1] @ v


@edit
def sink_denominator(m, tokens, x, q, k, v):
    scores, sink = causal_scores(tokens, q, k), m.per_head.view(1, -1, 1, 1)
    peak = torch.maximum(scores.amax(-1, keepdim=True), sink)
    powers = (scores - peak).exp()
    return powers / (powers.sum(-1, keepdim=True) + (sink - peak).exp()) @ v


@edit
def sink_rescale(m, tokens, x, q, k, v):
    scores = causal_scores(tokens, q, k)
    share = torch.sigmoid(scores.logsumexp(-1) - m.per_head[:, None])
    return scores.softmax(-1) @ v * share[..., None]


@edit
def gated_weights(m, tokens, x, q, k, v):
    return causal_scores(tokens, q, k).softmax(-1) * m.gate(x).sigmoid().mT[:, :, None, :] @ v


@edit
def norms_with_gains(m, tokens, x, q, k, v):
    return unedited(m, tokens, x, m.q_norm(q), m.k_norm(k), v)


@edit
def partial_rope(m, tokens, x, q, k, v):
    half = q.size(-1) // 4
    angles = torch.arange(tokens.size(1))[:, None] * 100.0 ** (-torch.arange(half) / half)

    def rotate(y):
        low, high, rest = y[..., :half], y[..., half : 2 * half], y[..., 2 * half :]
        cos, sin = angles.cos(), angles.sin()
        return torch.cat([low * cos - high * sin, low * sin + high * cos, rest], -1)

    return unedited(m, tokens, x, rotate(q), rotate(k), v)


def dropout(m, tokens, x, q, k, v):
    return F.scaled_dot_product_attention(q, k, v, dropout_p=0.1 * m.training, is_causal=True)


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_has_pytorchs_gradients(name):
    module = Model(EDITS[name], vocabulary=23, width=16)
    tokens, targets = torch.randint(1, 23, (2, 2, 100))
    tokens[0, :40], tokens[1, 60:] = PAD, PAD
    results = ncc.from_torch(module, tokens, threads=2).grad(tokens=tokens, targets=targets)
    expected = F.cross_entropy(module(tokens).flatten(0, 1), targets.flatten())
    assert results.pop("loss") == pytest.approx(expected.item(), rel=1e-5)
    gradients = {name.removeprefix("grad."): value for name, value in results.items()}
    assert_same_gradients(gradients, gradients_of(module, expected))


def planned_arena(attend):
    tokens = torch.zeros(1, 8192, dtype=torch.long)
    with Import(Model(attend, vocabulary=32768, width=128), tokens).file() as file:
        report = json.loads(
            run_compiler([file, "--entry", "grad", "--threads", "2", "--report", "-"])
        )
    return report["entries"]["grad"]["arena_bytes"]


@pytest.fixture(scope="module")
def unedited_arena(private_cache):
    return planned_arena(unedited)


@pytest.mark.parametrize("attend", [*EDITS.values(), dropout], ids=lambda each: each.__name__)
def test_an_edit_keeps_memory_linear(attend, unedited_arena):
    assert unedited_arena < 4 * 8192**2
    assert planned_arena(attend) <= 1.25 * unedited_arena
