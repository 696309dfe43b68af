"""An imported decoder at other sizes than its example's, and token by token with a cache."""

import subprocess

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hf_models import VOCABULARY, assert_same_gradients, gradients_of, random_tokens, small_model
from torch import nn

import ncc
from ncc._programs import find, run_compiler

LENGTH = 16


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.table = nn.Embedding(VOCABULARY, 32)
        self.convolution = nn.Conv1d(32, 32, 3, padding=2, groups=32)
        self.attention = nn.MultiheadAttention(32, 4, batch_first=True)
        self.head = nn.Linear(32, VOCABULARY, bias=False)

    def forward(self, tokens):
        length = tokens.shape[1]
        x = self.convolution(self.table(tokens).mT)[..., :length].mT
        x = torch.cat([x[:, :1], x[:, 1:] + x[:, 1:].sigmoid() * x[:, :-1]], dim=1)
        x = x + x.cumsum(1) / torch.arange(1, length + 1)[:, None]
        hidden = torch.ones(length, length, dtype=torch.bool).triu(1)
        return self.head(x + self.attention(x, x, x, attn_mask=hidden)[0])


def logits_of(module, tokens):
    output = module(tokens)
    return getattr(output, "logits", output)


# The example has one row, or as many as the model has heads.
CASES = {
    "gpt2": (1, {}),
    "qwen3": (4, {}),
    "gemma2": (1, {}),
    "gpt_neox": (4, {}),
    "opt": (2, {"ffn_dim": 48, "word_embed_proj_dim": 32}),
    "bloom": (1, {}),
    "gptj": (2, {"rotary_dim": 4}),
    "plain": (2, {}),
}


@pytest.fixture(scope="module", params=CASES)
def imported(request, tmp_path_factory, private_cache):
    """The module, and the folder of its checkpoint."""
    kind, (rows, settings) = request.param, CASES[request.param]
    module = Plain().eval() if kind == "plain" else small_model(kind, **settings)
    folder = tmp_path_factory.mktemp(kind) / "checkpoint"
    ncc.from_torch(module, random_tokens(rows, LENGTH), entries=["forward"], threads=1).save(folder)
    return module, folder


def test_other_rows_in_micro_batches_have_pytorchs_gradients(imported):
    module, folder = imported
    passes = ["--nc-inline", "--nc-shorten-rows=length=7"]
    command = [find("bin/ncc-opt"), folder / "model.mlir", *passes, "-o", "short.mlir"]
    subprocess.run(command, check=True)
    model = ncc.compile("short.mlir", entries=["grad"], threads=1, batch_size=6, micro_batch_size=2)
    model.update({name: each.detach() for name, each in module.named_parameters()})
    tokens, targets = random_tokens(6, 7), random_tokens(6, 7, seed=1)
    results = model.grad(tokens=tokens, targets=targets)
    loss = F.cross_entropy(logits_of(module, tokens).flatten(0, 1), targets.flatten())
    np.testing.assert_allclose(results.pop("loss"), loss.item(), rtol=1e-5)
    gradients = {name.removeprefix("grad."): each for name, each in results.items()}
    assert_same_gradients(gradients, gradients_of(module, loss))


def test_a_cache_gives_pytorchs_greedy_tokens(imported, capsys):
    module, folder = imported
    ids = [3, 1, 4, 1, 5]
    while len(ids) < LENGTH:
        ids.append(int(logits_of(module, torch.tensor([ids]))[0, -1].argmax()))
    options = ["--prompt-ids=3,1,4,1,5", f"--max-tokens={LENGTH - 5}", "--temperature=0"]
    text = run_compiler(["sample", folder, *options, "--print-ids", "--threads=1"])
    assert "warning" not in capsys.readouterr().err
    assert [int(each) for each in text.split(",")] == ids[5:]
