"""The primitives that are imported. `table` says how one is added."""

from . import indexing, pointwise, products, random, reductions, shapes

__all__ = ["indexing", "pointwise", "products", "random", "reductions", "shapes"]
