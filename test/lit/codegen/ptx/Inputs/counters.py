#!/usr/bin/env python3
"""Fails if a main loop of tensor-core products has a bank conflict or an uncoalesced access."""

import json
import sys
from pathlib import Path

loops = {
    kernel["name"]: kernel["main_loop"]
    for kernel in json.loads(Path(sys.argv[1]).read_text())["kernels"]
    if kernel["main_loop"]["matrix_instructions"]
}
faulty = 0
for name, loop in loops.items():
    print(
        f"{name}: {loop['bank_conflicts']} conflicts, {loop['excess_sectors']} excess of {loop['sectors']} sectors"
    )
    faulty += bool(loop["bank_conflicts"] or loop["excess_sectors"])
print(f"{len(loops)} main loops, {faulty} faulty")
sys.exit(faulty or not loops)
