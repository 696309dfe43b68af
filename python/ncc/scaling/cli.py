"""ncc-scaling: the command line."""

import argparse
import json
import shlex
import signal
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from .._files import refuse_to_overwrite
from .._programs import Error, run_command
from .fit import PowerLaw, analyze
from .plot import plot
from .runs import Point, Sweep, read_points


def _keys(text: str) -> dict[str, str]:
    pairs = [pair.strip().partition("=") for pair in text.split(",")]
    if not all(key and equals for key, equals, _ in pairs):
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE,..., not '{text}'")
    return {key: value for key, _, value in pairs}


def _describe(law: PowerLaw, y: str, x: str) -> str:
    text = f"{y} = {law.a:.4g} * {x}^{-law.alpha:.4f}"
    if law.interval:
        text += (
            f"  (95%: {-law.interval[1]:.4f} to {-law.interval[0]:.4f}; R^2 {law.r_squared:.3f})"
        )
    return text


def _print(points: Sequence[Point]) -> None:
    print(f"{'parameters':>12} {'tokens':>14} {'FLOPs':>9} {'loss':>7}  size")
    for p in points:
        print(f"{p.parameters:12,} {p.tokens:14,} {p.flops:9.2e} {p.loss:7.4f}  {p.size}")
    print()
    analysis = analyze(points)
    for laws, x in ((analysis.by_parameters, "N"), (analysis.by_tokens, "D")):
        for name, law in laws.items():
            print(f"{name}: {_describe(law, 'L', x)}")
    if best := analysis.frontier:
        for law, y in ((best.parameters, "N"), (best.tokens, "D"), (best.loss, "L")):
            print(f"compute-optimal: {_describe(law, y, 'C')}")
    for note in analysis.notes:
        print(f"note: {note}", file=sys.stderr)


def _sweep(given: argparse.Namespace) -> None:
    # Stop as for Ctrl-C, so that the run in progress saves and does not go on alone.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    points = Sweep(
        models=given.models,
        data=given.data,
        validation=given.val,
        sizes=given.size,
        tokens=given.tokens,
        flops=given.flops,
        seeds=given.seeds,
        settings={key: value for keys in given.set for key, value in keys.items()},
        tokenizer=given.tokenizer,
        options=given.train_options,
        threads=given.threads,
    ).run(given.out)
    _print(points)
    try:
        plot(points, Path(given.out, "scaling.png"))
    except Error as error:
        print(f"note: no plot: {error}", file=sys.stderr)


def _fit(given: argparse.Namespace) -> None:
    if given.plot:
        refuse_to_overwrite(given.plot, [given.sweep, Path(given.sweep, "sweep.json")])
    points = read_points(given.sweep)
    if not points:
        raise Error(f"{given.sweep} has no finished run")
    if given.json:
        print(json.dumps({"version": 1, **asdict(analyze(points))}))
    else:
        _print(points)
    if given.plot:
        plot(points, given.plot)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("ncc-scaling", description="Measures and fits scaling laws.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    sweep = commands.add_parser(
        "sweep", help="train every size for every budget; run again to resume"
    )
    sweep.set_defaults(action=_sweep)
    add = sweep.add_argument
    add("models", metavar="MODEL", nargs="+", help="presets, configs or .mlir files")
    add("--data", metavar="FILE", nargs="+", action="extend", required=True, help="to train on")
    add("--val", metavar="FILE", action="append", default=[], help="by default the data's tail")
    add("--out", metavar="DIR", required=True, help="for the runs, sweep.json and scaling.png")
    for name, summary in (
        ("--size", "the config keys of one size"),
        ("--set", "keys for all runs"),
    ):
        add(name, metavar="KEY=VALUE,...", type=_keys, action="append", default=[], help=summary)
    for name, summary in (("--tokens", "budgets of tokens"), ("--flops", "budgets of compute")):
        add(name, metavar="N", type=float, nargs="+", action="extend", default=[], help=summary)
    add("--seeds", metavar="N", type=int, default=1, help="runs of each point (1)")
    add("--tokenizer", metavar="FILE", help="by default the data's, or bytes")
    add("--threads", metavar="N", type=int, help="CPU threads (all that this process may use)")
    add(
        "--train-options",
        metavar="TEXT",
        type=shlex.split,
        default=[],
        help="more options for ncc train, as in --train-options='--pack'",
    )

    fit = commands.add_parser("fit", help="print a sweep's points and laws")
    fit.set_defaults(action=_fit)
    fit.add_argument("sweep", metavar="DIR", help="a sweep's folder, or its sweep.json")
    fit.add_argument("--json", action="store_true", help="print the laws as one line of JSON")
    fit.add_argument("--plot", metavar="FILE", help="draw them as .png, .svg or .pdf")
    return run_command(parser, arguments)
