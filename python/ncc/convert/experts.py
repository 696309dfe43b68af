"""A mixture of experts that treats each token by itself.

transformers sorts all tokens of a batch by their experts. Such a graph takes no other batch size or
length, and no cache. Here every expert sees every token, and the router's weights pick among them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

_NAME = "ncc_dense"


def _forward(
    experts: Any, hidden_states: torch.Tensor, top_k_index: torch.Tensor, top_k_weights: Any
) -> Any:
    def project(x: torch.Tensor, name: str, number: int) -> Any:
        matrix = getattr(experts, name)[number]
        y = x @ (matrix if experts.is_transposed else matrix.T)
        return y + getattr(experts, f"{name}_bias")[number] if experts.has_bias else y

    def share(number: int) -> Any:
        if experts.has_gate:
            hidden = experts._apply_gate(project(hidden_states, "gate_up_proj", number))
        else:
            hidden = experts.act_fn(project(hidden_states, "up_proj", number))
        weight = torch.where(top_k_index == number, top_k_weights, 0).sum(-1, keepdim=True)
        return weight * project(hidden, "down_proj", number)

    return sum(map(share, range(len(experts.down_proj))))


@contextmanager
def dense_experts(module: Any) -> Iterator[None]:
    ALL_EXPERTS_FUNCTIONS.register(_NAME, _forward)
    before = module.config._experts_implementation
    module.config._experts_implementation = _NAME
    try:
        yield
    finally:
        module.config._experts_implementation = before
