"""The shape of the workload `long` in plain PyTorch, with the edits that researchers make."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

VOCABULARY, WIDTH, LAYERS, HEADS, KEY_HEADS, LENGTH, ROWS = 256, 256, 4, 4, 2, 2048, 2
HEAD = WIDTH // HEADS
PAD, BOS = 0, 1
#: `no-attention` keeps the projections, so the rest of a step is attention's time.
EDITS = ["none", "padding", "sinks", "z-loss", "documents", "no-attention"]


def example_tokens() -> Tensor:
    """Eight documents in each row. The padding is short, so that skipping it gains nothing."""
    tokens = torch.randint(2, VOCABULARY, (ROWS, LENGTH))
    tokens[:, :: LENGTH // 8] = BOS
    tokens[0, :7] = PAD
    return tokens


def norm(x: Tensor) -> Tensor:
    return F.rms_norm(x, x.shape[-1:], eps=1e-6)


class Layer(nn.Module):
    def __init__(self, edit: str) -> None:
        super().__init__()
        self.edit = edit
        self.q, self.out = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(2))
        self.k, self.v = (nn.Linear(WIDTH, KEY_HEADS * HEAD, bias=False) for _ in range(2))
        self.up = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.down = nn.Linear(4 * WIDTH, WIDTH, bias=False)
        if edit == "sinks":
            self.sinks = nn.Parameter(torch.zeros(HEADS, 1, 1))

    def attend(self, q: Tensor, k: Tensor, v: Tensor, visible: Tensor) -> Tensor:
        k, v = (each.repeat_interleave(HEADS // KEY_HEADS, 1) for each in (k, v))
        if self.edit == "no-attention":
            return q + k + v
        scores = 30 * torch.tanh(q @ k.mT * (1.2 / HEAD**0.5) / 30)
        scores = scores.masked_fill(~visible, -torch.inf)
        if self.edit == "sinks":
            sinks = self.sinks.expand(*scores.shape[:-1], 1)
            return torch.cat([scores, sinks], -1).softmax(-1)[..., :-1] @ v
        return scores.softmax(-1) @ v

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, visible: Tensor) -> Tensor:
        def rotate(y: Tensor) -> Tensor:
            low, high = (y / (y.square().sum(-1, keepdim=True).sqrt() + 1e-8)).chunk(2, -1)
            return torch.cat([low * cos - high * sin, low * sin + high * cos], -1)

        h = norm(x)
        q, k, v = (w(h).unflatten(-1, (-1, HEAD)).transpose(1, 2) for w in (self.q, self.k, self.v))
        x = x + self.out(self.attend(rotate(q), rotate(k), v, visible).transpose(1, 2).flatten(2))
        return x + self.down(F.relu(self.up(norm(x))).square())


class Model(nn.Module):
    def __init__(self, edit: str) -> None:
        super().__init__()
        self.edit = edit
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Layer(edit) for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        angles = torch.arange(LENGTH)[:, None] / 1e5 ** (torch.arange(HEAD // 2) / (HEAD // 2))
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def forward(self, tokens: Tensor) -> Tensor:
        position = torch.arange(tokens.shape[1])
        visible = position <= position[:, None]
        if self.edit == "padding":
            visible = visible & ((tokens != PAD)[:, None, None] | (position == position[:, None]))
        if self.edit == "documents":
            document = (tokens == BOS).cumsum(1)[:, None]
            visible = visible & (document[..., None] == document[:, :, None])
        x = self.embed(tokens)
        for layer in self.layers:
            x = layer(x, self.cos, self.sin, visible)
        return self.head(norm(x))


def loss(model: Model, tokens: Tensor, targets: Tensor) -> Tensor:
    logits = model(tokens).float().flatten(0, 1)
    value = F.cross_entropy(logits, targets.flatten())
    if model.edit == "z-loss":
        value = value + 1e-4 * logits.logsumexp(-1).square().mean()
    return value
