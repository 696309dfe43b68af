"""Checks that the largest parameter list in a PTX file is near the limit, and within it."""

import re
import sys
from pathlib import Path

largest = max(
    sum(int(size or 8) for size in re.findall(r"_param_\d+(?:\[(\d+)\])?", parameters))
    for parameters in re.findall(r"\.entry [^(]*\(([^)]*)\)", Path(sys.argv[1]).read_text())
)
assert 4000 < largest <= 4096, largest
