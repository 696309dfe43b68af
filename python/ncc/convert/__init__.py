"""Converts the files of Hugging Face, nanochat and nanochat-jax, each with its format's own library."""

from .checkpoints import export_checkpoint, import_checkpoint
from .data import import_hdf5, import_parquet
from .huggingface import export_model, import_model
from .metrics import export_metrics
from .tokenizers import export_tokenizer, import_tokenizer

__all__ = [
    "export_checkpoint",
    "export_metrics",
    "export_model",
    "export_tokenizer",
    "import_checkpoint",
    "import_hdf5",
    "import_model",
    "import_parquet",
    "import_tokenizer",
]
