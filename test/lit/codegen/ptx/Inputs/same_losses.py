#!/usr/bin/env python3
"""Fails unless two runs logged the same losses, but for rounding."""

import json
import math
import sys
from pathlib import Path

first, second = (
    [json.loads(line)["loss"] for line in Path(path).read_text().splitlines()]
    for path in sys.argv[1:]
)
print(first, second)
sys.exit(
    not first
    or not all(math.isclose(a, b, rel_tol=1e-4) for a, b in zip(first, second, strict=True))
)
