"""Edits to the loss, written as plain PyTorch, stay right and keep no tensor of all logits."""

import json

import pytest
import torch
import torch.nn.functional as F
from hf_models import assert_same_gradients, gradients_of
from torch import nn

import ncc
from ncc._programs import run_compiler
from ncc.torch.importer import Import

IGNORED = -100


class Model(nn.Module):
    def __init__(self, vocabulary, width):
        super().__init__()
        torch.manual_seed(0)
        self.table = nn.Embedding(vocabulary, width)
        self.body = nn.Linear(width, width)
        self.head = nn.Linear(width, vocabulary, bias=False)
        self.teacher = nn.Linear(width, vocabulary, bias=False).requires_grad_(False)
        self.bias = nn.Parameter(torch.randn(vocabulary))
        self.temperature = nn.Parameter(torch.tensor(0.7))
        self.register_buffer("class_weights", torch.rand(vocabulary) + 0.5)

    def hidden(self, tokens):
        return torch.tanh(self.body(self.table(tokens)))

    def forward(self, tokens):
        return self.head(self.hidden(tokens))


def cross_entropy(logits, targets, **keywords):
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten(), **keywords)


def counted_mean(terms, targets):
    counts = targets != IGNORED
    return (terms * counts).sum() / counts.sum()


def log_probability(logits, targets):
    return logits.log_softmax(-1).gather(-1, targets.clamp(min=0).unsqueeze(-1)).squeeze(-1)


def plain(m, tokens, targets):
    return cross_entropy(m(tokens), targets)


def by_gather(m, tokens, targets):
    return -counted_mean(log_probability(m(tokens), targets), targets)


def shifted_with_classes_second(m, tokens, targets):
    return F.cross_entropy(m(tokens)[:, :-1, :-3].transpose(1, 2), targets[:, 1:])


def tied_and_capped_with_z_loss(m, tokens, targets):
    logits = 3 * torch.tanh(m.hidden(tokens) @ m.table.weight.T / 3)
    return cross_entropy(logits, targets) + 0.1 * counted_mean(logits.logsumexp(-1) ** 2, targets)


def shifted_with_z_loss_on_all(m, tokens, targets):
    logits = m(tokens)
    z_loss = logits.logsumexp(-1).square().mean()
    return cross_entropy(logits[:, :-1], targets[:, 1:]) + 0.1 * z_loss


def bias_and_temperature(m, tokens, targets):
    return cross_entropy((m(tokens) + m.bias) / m.temperature, targets)


def class_weights_and_smoothing(m, tokens, targets):
    return cross_entropy(m(tokens), targets, weight=m.class_weights, label_smoothing=0.1)


def focal_with_token_weights(m, tokens, targets):
    losses = cross_entropy(m(tokens), targets, reduction="none")
    return ((1 - torch.exp(-losses)) ** 2 * losses * (tokens.flatten() % 3)).mean()


def entropy_and_accuracy(m, tokens, targets):
    logits = m(tokens)
    entropy = -(logits.softmax(-1) * logits.log_softmax(-1)).sum(-1)
    right = (logits.argmax(-1) == targets).float()
    return cross_entropy(logits, targets) - counted_mean(0.1 * entropy + right, targets)


def distillation(m, tokens, targets):
    logits = m(tokens)
    wanted = (m.teacher(m.hidden(tokens)).detach() / 2).softmax(-1)
    divergence = F.kl_div((logits / 2).log_softmax(-1), wanted, reduction="none").sum(-1)
    return cross_entropy(logits, targets) + divergence.mean()


def brier_on_one_hot(m, tokens, targets):
    logits = m(tokens)
    wanted = F.one_hot(targets.clamp(min=0), logits.shape[-1])
    return cross_entropy(logits, targets) + (logits.softmax(-1) - wanted).square().sum(-1).mean()


def function_of_each_sequence(m, tokens, targets):
    total = (log_probability(m(tokens) + m.bias, targets) * (targets != IGNORED)).sum(-1)
    return -F.logsigmoid(total / tokens.shape[1]).mean()


EDITS = [
    by_gather,
    shifted_with_classes_second,
    tied_and_capped_with_z_loss,
    shifted_with_z_loss_on_all,
    bias_and_temperature,
    class_weights_and_smoothing,
    focal_with_token_weights,
    entropy_and_accuracy,
    distillation,
    brier_on_one_hot,
    function_of_each_sequence,
]


def batch(rows, length, vocabulary, counted=0.7):
    generator = torch.Generator().manual_seed(1)
    tokens, targets = torch.randint(vocabulary - 3, (2, rows, length), generator=generator)
    targets[torch.rand(rows, length, generator=generator) >= counted] = IGNORED
    return tokens, targets


def assert_agrees(model, module, loss, tokens, targets):
    expected = loss(module, tokens, targets)
    results = model.grad(tokens=tokens, targets=targets)
    assert results.pop("loss") == pytest.approx(expected.item(), rel=1e-5)
    gradients = {name.removeprefix("grad."): value for name, value in results.items()}
    assert_same_gradients(gradients, gradients_of(module, expected))


@pytest.mark.parametrize("loss", EDITS)
def test_an_edit_gives_pytorchs_gradients(loss, capsys):
    module = Model(29, 8)
    tokens, targets = batch(3, 6, 29)
    model = ncc.from_torch(module, tokens, loss=loss, entries="grad", options=["--remarks"])
    assert "raise-loss:" in capsys.readouterr().err
    assert_agrees(model, module, loss, tokens, targets)


@pytest.mark.parametrize("loss", [plain, tied_and_capped_with_z_loss, focal_with_token_weights])
def test_skipping_ignored_tokens_changes_no_gradient(loss, capsys):
    module = Model(2048, 8)
    # A prime number of tokens leaves a short chunk.
    tokens, _ = batch(1, 1601, 2048)
    model = ncc.from_torch(module, tokens, loss=loss, entries="grad", options=["--remarks"])
    assert "skip-ignored:" in capsys.readouterr().err
    for counted in [1, 0.5, 0.01]:
        assert_agrees(model, module, loss, *batch(1, 1601, 2048, counted))


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    """The report of a compile for 8,192 positions and a vocabulary of 32,768."""
    folder = tmp_path_factory.mktemp("plans")
    module, tokens = Model(32768, 64), batch(1, 8192, 32768)[0]

    def report(loss):
        flags = ["--entry", "grad", "--report", folder / "report.json", "-o", folder / "model.ncx"]
        with Import(module, tokens, loss).file() as source:
            run_compiler([source, *flags])
        return json.loads((folder / "report.json").read_text())["entries"]["grad"]

    unedited = report(plain)
    return lambda loss, key: report(loss)[key] / unedited[key]


@pytest.mark.parametrize("loss", EDITS)
def test_an_edit_needs_little_more_memory(loss, plan, capsys):
    assert plan(loss, "arena_bytes") <= 1.25
    assert "warning" not in capsys.readouterr().err


def test_a_z_loss_multiplies_no_more(plan):
    assert plan(shifted_with_z_loss_on_all, "flops") == 1
