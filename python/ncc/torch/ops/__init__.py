"""The table of ATen ops. Each file enters those of one kind."""

from . import complex, indexing, layers, own, pointwise, products, reductions, shapes, sources

__all__ = [
    "complex",
    "indexing",
    "layers",
    "own",
    "pointwise",
    "products",
    "reductions",
    "shapes",
    "sources",
]
