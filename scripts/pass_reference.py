#!/usr/bin/env python3
"""Prints docs/passes.md from the TableGen files of the passes."""

import textwrap

from op_reference import Record, read_records

HEADER = """\
# Passes

<!-- Generated from passes/*.td by `scripts/pass_reference.py > docs/passes.md`. -->

Each pass runs alone under `ncc-opt`, with its options in one argument:

```sh
ncc-opt model.mlir --nc-inline --nc-simplify --nc-raise='remarks disable=raise-rope'
```

`ncc MODEL --timing` lists the passes of a compile in the order that they run, and `--dump-dir` writes
the input of each. A pass that is made of rules also takes `disable`, a list of its rules or `all`, and
`remarks`. [Rules](rules.md) explains both. Any other name is refused, as is a number outside its range.
"""


def describe(definition: Record, records: Record) -> str:
    parts = [f"## `{definition['argument']}`", definition["summary"] + "."]
    parts.append(textwrap.dedent(definition["description"]).strip())
    rows = []
    for option in (records[each["def"]] for each in definition["options"]):
        if option["argument"] not in ("disable", "remarks"):
            default = option["defaultValue"].strip('"')
            rows.append(f"| `{option['argument']}` | {default} | {option['description']} |")
    if rows:
        parts.append("\n".join(["| Option | Default | Meaning |", "| --- | --- | --- |", *rows]))
    return "\n\n".join(filter(None, parts))


def main() -> None:
    records = read_records(
        "models/DeriveEntries.td",
        "passes/Passes.td",
        "codegen/SchedulePass.td",
        "passes/decode/DecodePasses.td",
    )

    def place(name: str) -> tuple[bool, bool, str, int]:
        file, line = records[name]["!locs"][0].rsplit(":", 1)
        return file.endswith("DecodePasses.td"), file.endswith("SchedulePass.td"), file, int(line)

    print(HEADER, end="")
    for name in sorted(records["!instanceof"]["Pass"], key=place):
        print(f"\n{describe(records[name], records)}")


if __name__ == "__main__":
    main()
