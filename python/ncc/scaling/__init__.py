"""Sweeps over model size, tokens or compute, and the scaling laws that their losses follow."""

from .fit import Analysis, Frontier, PowerLaw, analyze, fit_frontier, fit_power_law
from .plot import plot
from .runs import Point, Sweep, read_points

__all__ = [
    "Analysis",
    "Frontier",
    "Point",
    "PowerLaw",
    "Sweep",
    "analyze",
    "fit_frontier",
    "fit_power_law",
    "plot",
    "read_points",
]
