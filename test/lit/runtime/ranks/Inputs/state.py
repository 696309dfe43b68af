#!/usr/bin/env python3
"""state.py WHOLE.json RANK.json...: whether each rank has about its share of the optimizer state."""

import json
import sys
from pathlib import Path

whole, *ranks = (
    json.loads(Path(path).read_text())["entries"]["train_step"] for path in sys.argv[1:]
)
parameters = ranks[0]["state_bytes"] - ranks[0]["optimizer_bytes"]
shares = [rank["optimizer_bytes"] / (whole["state_bytes"] - parameters) for rank in ranks]
print(shares)
assert all(abs(share * len(ranks) - 1) < 0.05 for share in shares)
