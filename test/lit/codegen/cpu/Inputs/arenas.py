import json
import sys
from pathlib import Path

reports = [json.loads(Path(path).read_text()) for path in sys.argv[1:]]
short, long, wide = (report["entries"]["grad"]["arena_bytes"] for report in reports)
assert long <= 10.5 * short, (short, long)
all_logits = 4 * 20480 * 32768
assert wide - long <= all_logits / 10, (long, wide)
