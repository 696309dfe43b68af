"""Ops of our own, for what ATen cannot say. They stand in graphs, and are never run."""

import torch

_library = torch.library.Library("ncc", "FRAGMENT")
for _schema in [
    "dropout(Tensor x, float rate) -> Tensor",
    "straight_through(Tensor value, Tensor x) -> Tensor",
]:
    _library.define(_schema)
    _library.impl(_schema.partition("(")[0], lambda x, *_: torch.empty_like(x), "Meta")
_library.define("literal() -> Tensor")
