"""Converts the files of nanochat and nanochat-jax, each with its format's own library."""

from .checkpoints import export_checkpoint, import_checkpoint
from .data import import_hdf5, import_parquet
from .tokenizers import export_tokenizer, import_tokenizer

__all__ = [
    "export_checkpoint",
    "export_tokenizer",
    "import_checkpoint",
    "import_hdf5",
    "import_parquet",
    "import_tokenizer",
]
