"""nanochat's two measures of a base model, for any model with a `forward`."""

from .bpb import bits_per_byte, read_documents
from .bundle import Task, read_bundle
from .tasks import core

__all__ = ["Task", "bits_per_byte", "core", "read_bundle", "read_documents"]
