"""Draws a sweep's points and laws."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._files import require, staged
from .._programs import Error, StrPath
from .fit import PowerLaw, analyze, group
from .runs import Point


def _draw_law(axes: Any, law: PowerLaw, name: str, symbol: str) -> None:
    (dots,) = axes.plot(law.x, law.y, "o")
    ends = np.array([min(law.x), max(law.x)])
    # A dollar sign would start a formula.
    label = f"{name}: ∝ {symbol}^{-law.alpha:.3f}".replace("$", r"\$")
    axes.plot(ends, law(ends), color=dots.get_color(), label=label)


def plot(points: Sequence[Point], path: StrPath) -> None:
    """Writes a panel for each kind of law, as .png, .svg or .pdf."""
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise Error(f"{path} must end in .png, .svg or .pdf")
    figures = require("matplotlib.figure", "Plotting")
    ticker = require("matplotlib.ticker", "Plotting")
    analysis = analyze(points)
    budgets, frontier = group(points, "flops"), analysis.frontier
    count = sum(map(bool, (analysis.by_parameters, analysis.by_tokens, budgets, frontier)))
    if not count:
        raise Error("there is nothing to plot: a sweep needs two sizes or two budgets")
    columns = 2 if count == 4 else count
    figure = figures.Figure((5 * columns, 4 * (count // columns)), layout="constrained")

    def panel(x: str, y: str = "validation loss (nats per token)") -> Any:
        axes = figure.add_subplot(count // columns, columns, len(figure.axes) + 1)
        axes.set(xscale="log", yscale="log", xlabel=x, ylabel=y)
        axes.grid(which="both", alpha=0.25)
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
        axes.yaxis.set_major_formatter(ticker.EngFormatter(sep=""))
        axes.yaxis.set_minor_formatter(ticker.EngFormatter(sep=""))
        return axes

    for laws, x, symbol in (
        (analysis.by_parameters, "parameters", "N"),
        (analysis.by_tokens, "training tokens", "D"),
    ):
        if laws:
            axes = panel(f"{x}, {symbol}")
            for name, law in laws.items():
                _draw_law(axes, law, name, symbol)
    if budgets:
        axes = panel("parameters, N")
        for amount, runs in budgets.items():
            axes.plot(
                *zip(*sorted((p.parameters, p.loss) for p in runs)), "o-", label=f"{amount:g} FLOPs"
            )
        if frontier:
            axes.plot(frontier.parameters.y, frontier.loss.y, "k*--", label="compute-optimal")
    if frontier:
        axes = panel("training FLOPs, C", "compute-optimal parameters")
        _draw_law(axes, frontier.parameters, "N", "C")
    for axes in figure.axes:
        axes.legend(fontsize="small")
    with staged(path, replace=True) as file:
        figure.savefig(file, dpi=110)
