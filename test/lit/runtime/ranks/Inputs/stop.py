#!/usr/bin/env python3
"""stop.py SIGNAL FOLDER MPIRUN...: signals mpirun in a slow step, and expects that step saved.

With KILL, the last rank is killed once mpirun waits, and mpirun must only end.
"""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

name, folder, *command = sys.argv[1:]
metrics = Path(folder, "metrics.jsonl")


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def lease(file: int) -> bool:
    with suppress(BlockingIOError):
        return fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK) == 0
    return False


job = subprocess.Popen(command, stdin=subprocess.DEVNULL)
wait_until(lambda: metrics.exists() and metrics.stat().st_size > 0)
# Under a lease, rank 0 waits to log its step. The kernel tells of that with SIGIO.
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
with metrics.open() as file:
    wait_until(lambda: lease(file.fileno()))
    signal.sigwait([signal.SIGIO])
    job.send_signal(signal.SIGINT if name == "INT" else signal.SIGTERM)
    # Longer than either version of Open MPI leaves its ranks.
    time.sleep(3)
    assert job.poll() is None
    if name == "KILL":
        ranks = Path(f"/proc/{job.pid}/task").glob("*/children")
        last = max(int(rank) for children in ranks for rank in children.read_text().split())
        os.kill(last, signal.SIGKILL)
        job.wait(300)
        sys.exit()
job.wait(300)
step = json.loads(metrics.read_text().splitlines()[-1])["step"]
assert Path(folder, f"step-{step:06}", "model.safetensors").exists()
