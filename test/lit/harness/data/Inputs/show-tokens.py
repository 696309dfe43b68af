"""Prints a token file of width 2, with brackets around the tokens that count."""

import base64
import itertools
import json
import struct
import sys
from pathlib import Path

data = Path(sys.argv[1]).read_bytes()
start = 24 + struct.unpack_from("<Q", data, 16)[0]
names = [base64.b64decode(piece) for piece in json.loads(data[24:start])["tokens"]]
names.append(b"<bos>")
for marker in (b"user", b"assistant", b"python", b"output"):
    names += [b"<%s>" % marker, b"</%s>" % marker]
for uncounted, ids in itertools.groupby(memoryview(data[start:-40]).cast("H"), lambda i: i >> 15):
    text = b"".join(names[i & 0x7FFF] for i in ids)
    sys.stdout.buffer.write(text if uncounted else b"[%s]" % text)
sys.stdout.buffer.write(b"\n")
