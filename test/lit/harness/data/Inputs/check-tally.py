"""check-tally.py RUN EPOCHS FILE.tokens: tally.mlir has seen each counted token EPOCHS times."""

import struct
import sys
from pathlib import Path

tokens = Path(sys.argv[3]).read_bytes()
ids = memoryview(tokens[24 + struct.unpack_from("<Q", tokens, 16)[0] : -40]).cast("H").tolist()
model = max(Path(sys.argv[1]).glob("step-*/model.safetensors")).read_bytes()
tally = memoryview(model[-4 * 128 :]).cast("f").tolist()
expected = [int(sys.argv[2]) * ids.count(each) for each in range(128)]
assert tally == expected, (tally, expected)
