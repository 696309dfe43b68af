"""Power laws with bootstrap intervals, and the compute-optimal frontier."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from .._programs import Error
from .._runtime import Array
from .runs import Point

RESAMPLES = 4000


@dataclass(frozen=True)
class PowerLaw:
    """y = a · x^−alpha, and the points that it was fitted to."""

    a: float
    alpha: float
    #: For alpha, at 95%. Two points give none.
    interval: tuple[float, float] | None
    r_squared: float
    x: list[float]
    y: list[float]

    def __call__(self, x: ArrayLike) -> Array:
        return self.a * np.asarray(x, float) ** -self.alpha


def _regress(x: Array, y: Array) -> tuple[Array, Array, Array]:
    """For each row of y: the slope on a centred x, its standard error, and the residuals."""
    slope = y @ x / (x @ x)
    residuals = y - y.mean(-1, keepdims=True) - slope[..., None] * x
    error = np.sqrt((residuals**2).sum(-1) / max(len(x) - 2, 1) / (x @ x))
    return slope, error, residuals


def fit_power_law(x: ArrayLike, y: ArrayLike, *, seed: int = 0) -> PowerLaw:
    """Least squares on the logarithms.

    The interval is a studentized bootstrap of the residuals. Percentiles of resampled points are
    far too narrow for the handful of points that a sweep has.
    """
    xs, ys = np.asarray(x, float), np.asarray(y, float)
    if xs.ndim != 1 or xs.shape != ys.shape:
        raise Error("x and y must be two lists of one length")
    if not all(np.all((0 < each) & (each < np.inf)) for each in (xs, ys)):
        raise Error("a power law needs positive, finite numbers")
    if len(set(xs)) < 2:
        raise Error("a power law needs at least two different values of x")
    log_x, log_y = np.log(xs), np.log(ys)
    centred = log_x - log_x.mean()
    slope, error, residuals = _regress(centred, log_y)

    interval = None
    if len(xs) > 2:
        rng = np.random.default_rng(seed)
        # With both signs, three or four residuals still give many different samples.
        samples = rng.choice(np.append(residuals, -residuals), (RESAMPLES, len(xs)))
        slopes, errors, _ = _regress(centred, samples)
        usable = errors > 1e-9 * error
        spread = np.quantile(abs(slopes[usable]) / errors[usable], 0.95) if usable.any() else 0
        interval = (float(-slope - spread * error), float(-slope + spread * error))
    variance = log_y.var()
    return PowerLaw(
        a=float(np.exp(log_y.mean() - slope * log_x.mean())),
        alpha=float(-slope),
        interval=interval,
        r_squared=float(1 - residuals.var() / variance) if variance > 0 else 1.0,
        x=xs.tolist(),
        y=ys.tolist(),
    )


@dataclass(frozen=True)
class Frontier:
    """The best parameters, tokens and loss, each as a power of the FLOPs."""

    parameters: PowerLaw
    tokens: PowerLaw
    loss: PowerLaw


def group(points: Sequence[Point], budget: str) -> dict[float, list[Point]]:
    """The points with this kind of budget, by its amount."""
    amounts = sorted({point.amount for point in points if point.budget == budget})
    return {n: [p for p in points if (p.budget, p.amount) == (budget, n)] for n in amounts}


def _optimum(points: Sequence[Point]) -> tuple[float, float, float] | None:
    """Parameters, tokens and loss at the vertex of a parabola in log size, if it lies inside."""
    if len({point.parameters for point in points}) < 3:
        return None
    size, tokens, loss = np.log([(p.parameters, p.tokens, p.loss) for p in points]).T
    parabola = np.polyfit(size, loss, 2)
    if parabola[0] <= 0 or not size.min() <= (best := -parabola[1] / parabola[0] / 2) <= size.max():
        return None
    order = np.argsort(size)
    at_best = (best, np.interp(best, size[order], tokens[order]), np.polyval(parabola, best))
    return tuple(np.exp(at_best).tolist())


def fit_frontier(points: Sequence[Point]) -> Frontier:
    """From runs of several sizes at each of two or more budgets of FLOPs."""
    found = {n: best for n, runs in group(points, "flops").items() if (best := _optimum(runs))}
    if len(found) < 2:
        raise Error("a frontier needs two budgets of FLOPs whose best size lies among those tried")
    return Frontier(*(fit_power_law(list(found), column) for column in zip(*found.values())))


@dataclass
class Analysis:
    """Every law that a sweep's points allow."""

    #: Loss by parameters, for each budget of tokens.
    by_parameters: dict[str, PowerLaw] = field(default_factory=dict)
    #: Loss by tokens, for each size.
    by_tokens: dict[str, PowerLaw] = field(default_factory=dict)
    frontier: Frontier | None = None
    notes: list[str] = field(default_factory=list)


def analyze(points: Sequence[Point]) -> Analysis:
    analysis = Analysis()
    equal = {f"{n:g} tokens": runs for n, runs in group(points, "tokens").items()}
    equal["the models' own steps"] = [point for point in points if point.budget == "steps"]
    for name, runs in equal.items():
        if len({run.parameters for run in runs}) > 1:
            law = fit_power_law([run.parameters for run in runs], [run.loss for run in runs])
            analysis.by_parameters[name] = law
    for size in dict.fromkeys(point.size for point in points):
        runs = [point for point in points if point.size == size]
        if len({run.tokens for run in runs}) > 1:
            law = fit_power_law([run.tokens for run in runs], [run.loss for run in runs])
            analysis.by_tokens[size] = law
    if budgets := group(points, "flops"):
        for amount, runs in budgets.items():
            if not _optimum(runs):
                analysis.notes.append(f"at {amount:g} FLOPs, no best size lies among those tried")
        try:
            analysis.frontier = fit_frontier(points)
        except Error as error:
            analysis.notes.append(str(error))
    return analysis
