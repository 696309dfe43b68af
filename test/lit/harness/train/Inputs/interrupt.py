"""Interrupts a run with a signal again and again, and resumes it until it ends.

    interrupt.py SIGNAL TIMES STEPS FOLDER COMMAND...

Each signal comes a random moment after a step, of the first STEPS, has been logged. Where it lands
varies from run to run, and must not matter.
"""

import random
import signal
import subprocess
import sys
import time
from pathlib import Path

name, times, steps, folder, *command = sys.argv[1:]
number = signal.Signals[name]
command += ["--out", folder, "--resume"]
metrics = Path(folder, "metrics.jsonl")
chance = random.Random(0)


def logged() -> int:
    return metrics.read_bytes().count(b"\n") if metrics.exists() else 0


hits = while_saving = 0
for step in sorted(chance.sample(range(1, int(steps)), int(times))):
    step = max(step, logged() + 1)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
        while run.poll() is None and logged() < step:
            time.sleep(0.0005)
        time.sleep(chance.uniform(0, 0.004))
        run.send_signal(number)
        messages = run.communicate()[1].decode()
    assert "warning" not in messages and "error" not in messages, messages
    if "done in" in messages:
        break
    hits += 1
    while_saving += Path(folder, ".ncc-unfinished").exists()
    if number == signal.SIGKILL:
        assert run.returncode == -number, messages
    else:
        assert run.returncode == 128 + number, messages
        assert Path(folder, f"step-{logged():06}").is_dir(), messages
print(f"{hits} interruptions, {while_saving} while saving", flush=True)
subprocess.run(command, check=True)
