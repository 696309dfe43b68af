"""The ways from PyTorch into ncc."""

from .loss import Loss, LossFunction

__all__ = ["Loss", "LossFunction"]
