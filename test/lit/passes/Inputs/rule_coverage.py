"""Fails if a rule on standard input lacks its tests among the lit tests."""

import re
import sys
from pathlib import Path

tests = [path.read_text() for path in Path(__file__).parents[2].glob("**/*.mlir")]
missing = []
for rule in sys.stdin.read().split():
    own = [text for text in tests if re.search(rf"disable=([\w-]+,)*{rule}\b|{{{{{rule}:", text)]
    wanted = ["RUN: ncc check"]
    if rule.startswith(("raise-", "fuse-")):
        wanted += [f"{{{{{rule}: ", f"{{{{{rule} declined: "]
    missing += [f"{rule}: no '{part}'" for part in wanted if not any(part in text for text in own)]
sys.exit("\n".join(missing) or None)
