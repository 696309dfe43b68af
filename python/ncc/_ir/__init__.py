"""Writes a model file (.mlir). Frontends share it, so it knows no framework.

module = Module()
f = Function("forward")
w = f.argument((8, 4), F32, {"nc.name": "w", "nc.role": "parameter"})
x = f.argument((2, 8), F32, {"nc.name": "x"})
f.returns([(x @ w + 1).apply("tanh")], [{"nc.name": "y"}])
module.add(f)
text = str(module)
"""

from .functions import Function, Module
from .linear import straight_through, with_backward
from .text import F32, I1, I32, Attributes, Element, Location, Shape, Unsupported
from .values import Number, Value, broadcast_shapes, concat, where

__all__ = [
    "F32",
    "I1",
    "I32",
    "Attributes",
    "Element",
    "Function",
    "Location",
    "Module",
    "Number",
    "Shape",
    "Unsupported",
    "Value",
    "broadcast_shapes",
    "concat",
    "straight_through",
    "where",
    "with_backward",
]
