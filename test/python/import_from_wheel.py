"""For scripts/test-packages: saves a small random Llama as a checkpoint, through an installed wheel."""

import sys

import torch
import transformers

# Nothing has imported ncc yet, so only the wheel's entry point can give this backend.
x = torch.arange(4.0)
torch.testing.assert_close(torch.compile(lambda x: x.sin() + 1, backend="ncc")(x), x.sin() + 1)

import ncc  # noqa: E402

torch.manual_seed(0)
config = transformers.LlamaConfig(
    vocab_size=256, hidden_size=32, intermediate_size=64, num_hidden_layers=2, num_attention_heads=2
)
tokens = torch.randint(256, (8, 32))
ncc.from_torch(transformers.LlamaForCausalLM(config), tokens).save(sys.argv[1])
