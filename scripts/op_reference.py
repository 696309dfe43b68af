#!/usr/bin/env python3
"""Prints docs/ops.md from the TableGen files of the dialect.

mlir-tblgen's own page gives each op some forty lines of traits and effects; this one gives what a
reader or a writer of IR needs.
"""

import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

Record = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
HEADER = """\
# Ops of the `nc` dialect

<!-- Generated from dialect/*.td by `scripts/op_reference.py > docs/ops.md`. -->

Every operand and result is a tensor of static shape, and only collectives have a side effect.
[Modules](models.md#modules) gives the rules for a whole file. In a syntax line `$name` stands for an
operand, an attribute or a region, and `(...)?` is optional; `oilist` takes any of its clauses, in
any order.

Passes know an op by what it states in its `.td` file. The last line of each entry gives that:

| Word | Means |
| --- | --- |
| pointwise | Element `i` of the result depends on element `i` of each operand alone |
| moves elements | Each element is an operand's or zero, and its position alone says which |
| view | Only a map of indices into its one operand |
| injective, permutation | Repeats no element; holds each exactly once |
| composite | Defined by its decomposition into primitives |
| anchor | Needs a schedule of its own, so a kernel holds at most one |
| in place | The result is the first operand with some rows changed |
| cost | Of one element: free (only indices), cheap (less than a load), moderate, expensive (a polynomial or a hash), aggregate (many elements), or products (counted as FLOPs) |
"""
TRAITS = {
    "Nc_Pointwise": "pointwise",
    "Nc_MovesElements": "moves elements",
    "Nc_View": "view",
    "Nc_Injective": "injective",
    "Nc_Permutation": "permutation",
    "Nc_Composite": "composite",
    "Nc_Anchor": "anchor",
    "Nc_InPlace": "in place",
}
SECTIONS = {
    "Primitives.td": "Primitives",
    "Composites.td": "Composites",
    "Attention.td": "Attention",
    "Loss.td": "The loss",
    "Structure.td": "Gradients, loops and launches",
    "Collectives.td": "Collectives",
    "Decoding.td": "Cached decoding",
}
KINDS = {
    "Nc_Tensor": "f32, i32 or i1",
    "Nc_Number": "f32 or i32",
    "Nc_Float": "f32",
    "Nc_Int": "i32",
    "Nc_Bool": "i1",
    "Nc_IntScalar": "i32 of rank 0",
    "Nc_Ticket": "i1 of rank 0",
    "Nc_Stored": "f32, bf16, FP8, i32 or i1",
    "Nc_Index": "integer",
    "DenseI64ArrayAttr": "list of integers",
    "ElementsAttr": "`dense<...>`",
    "F32Attr": "number",
    "FlatSymbolRefAttr": "function",
    "UnitAttr": "flag",
}


def kind_of(name: str, records: Record) -> str:
    record = records[name]
    if name in KINDS:
        return KINDS[name]
    if "Variadic" in record["!superclasses"]:
        return "any number of " + kind_of(record["baseType"]["def"], records)
    if record.get("isOptional") or record.get("defaultValue"):
        return "optional " + kind_of(record["baseAttr"]["def"], records)
    if "enumerants" in record:
        return " or ".join(f"`{records[case['def']]['str']}`" for case in record["enumerants"])
    summary = re.sub(r"statically shaped tensor of | values$", "", record["summary"])
    return summary.replace("32-bit float", "f32").replace("bfloat16 type", "bf16")


def describe(op: Record, records: Record) -> str:
    # Keywords and punctuation stand between backticks, with spaces around them.
    syntax = " ".join(op["assemblyFormat"].replace("attr-dict", "").replace("`", "").split())
    syntax = re.sub(r"(?<=\() | (?=[,)])|\^", "", syntax)
    lines = textwrap.wrap(f"nc.{op['opName']} {syntax}", 96, subsequent_indent="    ")
    parts = [f"### `nc.{op['opName']}`", op["summary"] + ".", "\n".join(["```", *lines, "```"])]
    parts.append(textwrap.dedent(op["description"]).strip())
    for title, field in (("Takes", "arguments"), ("Gives", "results")):
        items = [f"`{name}` ({kind_of(kind['def'], records)})" for kind, name in op[field]["args"]]
        if items:
            parts.append(textwrap.fill(f"{title} {', '.join(items)}.", 100))
    traits = {trait["def"] for trait in op["traits"]}
    words = [word for name, word in TRAITS.items() if name in traits]
    cost = op["extraClassDefinition"].partition("Cost::")[2].partition(";")[0].lower()
    parts.append(", ".join([*words, f"cost: {cost}."]).capitalize())
    return "\n\n".join(filter(None, parts))


def read_records(*sources: str) -> Record:
    tools = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/lib/llvm-22/bin")
    command = [f"{tools}/llvm-tblgen", "--dump-json", f"-I{tools.parent}/include", f"-I{ROOT}"]
    includes = "".join(f'include "{source}"\n' for source in sources)
    return json.loads(subprocess.check_output(command, input=includes, text=True))


def main() -> None:
    records = read_records("dialect/Ops.td", "dialect/ir/Schedule.td", "dialect/ir/Decoding.td")
    places: dict[str, list[tuple[int, str]]] = {file: [] for file in SECTIONS}
    for name in records["!instanceof"]["Nc_Op"]:
        file, line = records[name]["!locs"][0].rsplit(":", 1)
        places[Path(file).name].append((int(line), name))
    print(HEADER, end="")
    for file, title in SECTIONS.items():
        print(f"\n## {title}")
        for _, name in sorted(places[file]):
            print(f"\n{describe(records[name], records)}")
    print("\n## Attributes")
    for name in records["!instanceof"]["AttrDef"]:
        attribute = records[name]
        print(f"\n### `#nc.{attribute['mnemonic']}`\n\n{attribute['summary']}.\n")
        print(textwrap.dedent(attribute["description"]).strip())


if __name__ == "__main__":
    main()
