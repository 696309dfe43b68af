"""The ways from PyTorch into ncc. Importing it registers `torch.compile(backend="ncc")`."""

from . import backend
from .loss import Loss, LossFunction

__all__ = ["Loss", "LossFunction"]

backend.register()
