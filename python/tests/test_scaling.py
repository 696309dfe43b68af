import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import ncc
from ncc.scaling import Point, analyze, fit_frontier, fit_power_law, plot, read_points
from ncc.scaling.cli import main


def chinchilla(budgets, sizes):
    """Runs whose loss is 1.7 + 400 / N^0.34 + 410 / D^0.28, at 6·N·D FLOPs."""
    runs = [(round(n), round(c / 6 / n), c) for c in budgets for n in sizes(c)]
    return [
        Point(f"${n}$", n, d, c, 1.7 + 400 / n**0.34 + 410 / d**0.28, "flops", c)
        for n, d, c in runs
    ]


def test_an_exact_law_is_recovered():
    x = np.array([1e5, 4e5, 3e6, 2e7])
    law = fit_power_law(x, 8.8 * x**-0.076)
    assert (law.a, law.alpha, law.r_squared) == pytest.approx((8.8, 0.076, 1))
    assert law.interval == pytest.approx((0.076, 0.076))
    assert fit_power_law(x[:2], law(x[:2])).interval is None
    assert fit_power_law(x, [2, 2, 2, 2]).interval == pytest.approx((0, 0))


@pytest.mark.parametrize("count", [4, 12])
def test_the_interval_covers_the_true_exponent(count):
    rng, x = np.random.default_rng(0), np.geomspace(1e4, 1e8, count)
    laws = [fit_power_law(x, 9 * x**-0.2 * np.exp(rng.normal(0, 0.03, count))) for _ in range(200)]
    assert np.mean([law.alpha for law in laws]) == pytest.approx(0.2, abs=0.001)
    assert 0.88 <= np.mean([law.interval[0] <= 0.2 <= law.interval[1] for law in laws]) <= 0.99


@pytest.mark.parametrize(
    "x, y", [([1, 1], [2, 3]), ([1, 2], [0, 1]), ([1, 2], [np.nan, 1]), ([1, 2], [1])]
)
def test_points_that_fix_no_law(x, y):
    with pytest.raises(ncc.Error):
        fit_power_law(x, y)


def test_the_frontier_is_recovered():
    points = chinchilla([1e17, 1e18, 1e19, 1e20], lambda c: c**0.47 * np.geomspace(0.05, 1.5, 6))
    frontier = fit_frontier(points)
    assert -frontier.parameters.alpha == pytest.approx(0.28 / 0.62, abs=0.005)
    assert -frontier.tokens.alpha == pytest.approx(0.34 / 0.62, abs=0.005)
    plot(points, "plot.svg")
    assert "compute-optimal parameters" in Path("plot.svg").read_text()


def test_no_frontier_is_made_up_outside_the_sizes_tried():
    analysis = analyze(chinchilla([1e19, 1e20], lambda c: [1e5, 2e5, 4e5]))
    assert analysis.frontier is None
    assert analysis.notes[0] == "at 1e+19 FLOPs, no best size lies among those tried"


def test_a_sweep_resumes_and_grows(text, capfd):
    def sweep(more):
        shared = f"sweep nano --data {text} --out sweep --threads 1"
        return main(f"{shared} --set n_layers=1,max_seq_len=16,batch_size=4 {more}".split())

    assert sweep("--size d_model=16 --tokens 640 1920") == 0
    short, long = read_points("sweep")
    assert (short.tokens, long.tokens, long.flops / short.flops) == (640, 1920, 3)
    assert long.loss < short.loss
    # The matrices of a block and of the head, and then some attention.
    assert 1 < short.flops / (6 * (12 * 16 * 16 + 16 * 256) * 640) < 1.2

    # As if it had been killed between the end of a run and its record.
    file = json.loads(Path("sweep/sweep.json").read_text())
    Path("sweep/sweep.json").write_text(json.dumps(file | {"points": file["points"][:1]}))
    shutil.rmtree(f"sweep/{short.run}")
    capfd.readouterr()
    assert sweep(f"--size d_model=16 --tokens 640 1920 --flops {2 * short.flops}") == 0
    said = capfd.readouterr().err
    assert "run 1 of" not in said and "resuming from" in said
    *again, by_compute = read_points("sweep")
    assert again == [short, long]
    assert by_compute.tokens == 1280

    assert main(["fit", "sweep", "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["by_tokens"]["nano d_model=16"]["alpha"] > 0
    assert sweep("--size d_model=16 --tokens 640 --set learning_rate=0.1") == 1
    assert "a sweep with other settings" in capfd.readouterr().err
    assert sweep("--size d_model=16 --tokens 1") == 1
    assert "would train for 0 steps" in capfd.readouterr().err
