#!/usr/bin/env python3
"""wgmma_share.py REPORT LEAST: fails if less than that share of train_step's FLOPs is on wgmma."""

import json
import sys
from pathlib import Path

entry = json.loads(Path(sys.argv[1]).read_text())["entries"]["train_step"]
share = entry["wgmma_flops"] / entry["flops"]
print(f"{share:.4%} on wgmma")
sys.exit(share < float(sys.argv[2]))
