"""write_tokens.py FILE ROWS LENGTH LAST: a safetensors file whose `tokens` are 0 but for the last."""

import json
import struct
import sys
from pathlib import Path

rows, length, last = map(int, sys.argv[2:])
data = bytes(4 * (rows * length - 1)) + struct.pack("<i", last)
tensor = {"dtype": "I32", "shape": [rows, length], "data_offsets": [0, len(data)]}
header = json.dumps({"tokens": tensor}).encode()
Path(sys.argv[1]).write_bytes(struct.pack("<Q", len(header)) + header + data)
