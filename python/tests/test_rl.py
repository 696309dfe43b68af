"""examples/rl.py."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np

import ncc


def test_rl_raises_the_reward_and_goes_on_from_what_it_saves(root, monkeypatch, capsys):
    def rewards(*arguments):
        flags = ["--tasks=sums.jsonl", "--max-tokens=2", "--questions=8", "--samples=8"]
        monkeypatch.setattr(sys, "argv", ["rl.py", *flags, "--threads=1", *arguments])
        runpy.run_path(str(root / "examples/rl.py"), run_name="__main__")
        return [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]

    tasks = [{"question": f"{a}+{b}", "answer": a + b} for a in range(4) for b in range(4)]
    Path("sums.jsonl").write_text("".join(json.dumps(each) + "\n" for each in tasks))
    learning = rewards("--steps=40", "--out=tuned")
    assert np.mean(learning[:3]) + 0.2 < np.mean(learning[-10:])
    assert np.mean(rewards("tuned", "--steps=4")) > np.mean(learning[:3]) + 0.15


def test_only_the_tokens_that_the_model_chose_are_learned(root, model):
    learn = runpy.run_path(str(root / "examples/rl.py"))["learn"]

    class Recorder:
        arguments = model.train_step.arguments

        def __call__(self, **given):
            self.given = given

    model.train_step = Recorder()
    sample = ncc.Sample([7, 8, 9], [], [False, True, False], end=10)
    learn(model, [([1, 2], sample, -0.5)])
    given = model.train_step.given
    assert given["tokens"][0, :5].tolist() == [1, 2, 7, 8, 9]
    assert given["targets"][0, :6].tolist() == [-1, 7, -1, 9, 10, -1]
    assert (given["weights"][0] == -0.5).all() and (given["targets"][1:] == -1).all()
