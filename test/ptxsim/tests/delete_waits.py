"""Deletes waits, barriers and fences from the calibration kernels; the simulator must object.

Usage: delete_waits.py PTX_CALIBRATE CALIBRATION_FOLDER
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# What is deleted, what takes its place, and what the simulator must then say.
DELETIONS = {
    r"bar\.sync[^;]*;": ("", "race:|nothing has written|no mbarrier"),
    r"cp\.async\.wait_group[^;]*;": ("", "race: .* no wait since .*`cp.async"),
    r"cp\.async\.commit_group[^;]*;": ("", "race: .* no wait since .*`cp.async"),
    r"wgmma\.wait_group[^;]*;": ("", "race: .* since .*`wgmma.mma_async"),
    r"wgmma\.commit_group[^;]*;": ("", "race: .* since .*`wgmma.mma_async"),
    r"wgmma\.fence[^;]*;": ("", "race: .*no wgmma.fence"),
    r"fence\.proxy\.async[^;]*;": ("", "race: .*no fence.proxy.async since"),
    r"mbarrier\.try_wait\S* (\w+),[^;]*;": (r"mov.pred \1, 1;", "race:|nothing has written|room"),
    r"(@%p\d+ )?mbarrier\.arrive[^;]*;": ("", "deadlock"),
    r"cp\.async\.bulk\.wait_group[^;]*;": ("", "race: .*`cp.(reduce.)?async.bulk"),
}


def main() -> None:
    program, folder = sys.argv[1], Path(sys.argv[2])
    tried = dict.fromkeys(DELETIONS, 0)
    missed = []
    for case in sorted(path.parent for path in folder.glob("*/kernel.ptx")):
        ptx = (case / "kernel.ptx").read_text()
        for pattern, (replacement, complaint) in DELETIONS.items():
            mutant, count = re.subn(pattern, replacement, ptx)
            # A proxy fence is idle in a kernel that never stores to shared memory.
            if not count or ("proxy" in pattern and not re.search(r"st\.shared|stmatrix", ptx)):
                continue
            with tempfile.TemporaryDirectory() as scratch:
                copy = Path(shutil.copytree(case, Path(scratch) / case.name))
                (copy / "kernel.ptx").write_text(mutant)
                run = subprocess.run([program, copy], capture_output=True, text=True)
            tried[pattern] += 1
            if run.returncode != 1 or not re.search(complaint, run.stderr):
                missed.append(f"{case.name} without {pattern}: {run.stderr or run.stdout}")
    print(*missed, f"{sum(tried.values()) - len(missed)} of {sum(tried.values())} caught", sep="\n")
    sys.exit(bool(missed) or not all(tried.values()))


if __name__ == "__main__":
    main()
