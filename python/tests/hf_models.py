"""Small transformers models with random weights, and the comparison of their gradients."""

import torch
import transformers

VOCABULARY = 97
DECODERS = ["gpt2", "llama", "qwen3", "gemma2", "gpt_neox"]

SMALL = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 64,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
# Each setting makes a feature matter that the defaults would hide at this size.
SPECIAL = {
    "llama": {"num_key_value_heads": 2},
    "qwen3": {"num_key_value_heads": 2, "head_dim": 16, "tie_word_embeddings": True},
    "gemma2": {
        "num_key_value_heads": 2,
        "head_dim": 8,
        "sliding_window": 5,
        "query_pre_attn_scalar": 4,
        "attn_logit_softcapping": 2.0,
        "final_logit_softcapping": 3.0,
    },
}


def small_model(kind, auto=transformers.AutoModelForCausalLM, **settings):
    """In evaluation mode, with gains and biases that are neither 1 nor 0."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SMALL | SPECIAL.get(kind, {}) | settings)
    model = auto.from_config(config)
    with torch.no_grad():
        for weight in model.parameters():
            weight.add_(0.15 * torch.randn_like(weight))
    return model.eval()


def random_tokens(rows=3, length=12, seed=0):
    return torch.randint(VOCABULARY, (rows, length), generator=torch.Generator().manual_seed(seed))


def gradients_of(module, loss):
    """PyTorch's gradient for each parameter that needs one."""
    named = {name: each for name, each in module.named_parameters() if each.requires_grad}
    return dict(zip(named, torch.autograd.grad(loss, list(named.values()), materialize_grads=True)))


def assert_same_gradients(actual, expected, tolerance=2e-4):
    """Each tensor is judged by its own size, unless it is rounding alone, as a key's bias is."""
    assert set(actual) == set(expected)
    floor = 1e-3 * max(each.abs().max() for each in expected.values())
    for name, wanted in expected.items():
        error = (torch.as_tensor(actual[name]) - wanted).abs().max()
        assert error <= tolerance * max(wanted.abs().max(), floor), name
