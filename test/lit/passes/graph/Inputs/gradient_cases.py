"""Prints a module with one differentiated entry for each gradient rule.

Fails if an op of the dialect has neither a case nor a reason to lack one.
"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[5]

TYPES = {
    "s": "f32",
    "i": "i32",
    "r": "3xf32",
    "m": "3x4xf32",
    "t": "4x3xf32",
    "c": "3x1xf32",
    "half": "3x2xf32",
    "wide": "3x8xf32",
    "cube": "3x2x4xf32",
    "turned": "2x4x3xf32",
    "batched": "3x4x2xf32",
    "pairs": "3x2x2xf32",
    "rows": "2x4x4xf32",
    "columns": "4x13xf32",
    "ids": "3xi32",
    "picks": "3x2xi32",
    "long": "3x37xf32",
    "mask": "3x4xi1",
    "q": "2x3x4x4xf32",
    "k": "2x3x2x4xf32",
    "lse": "2x4x3xf32",
}

NO_RULE = {
    "has no f32 operand": "constant iota random random_at table not and or unpack_bytes",
    "gives no f32": "compare topk yield",
    "is refused by autodiff": "loop launch partial_sum pack unpack start wait cache_write "
    "cached_attention round_rows",
}

POSITIVE = "%h = nc.constant dense<0.5> : !m; %x2 = nc.mul %a, %a : !m; %p = nc.add %x2, %h : !m; "
SCORE = """score { ^bb0(%dot: !s, %head: !i, %query: !i, %key: !i):
    %capped = nc.softcap %dot cap 2.0 : !s; %far = nc.sub %query, %key : !i
    %gain = nc.convert %far : !i -> !s; %score = nc.mul %capped, %gain : !s; nc.yield %score : !s }"""
LOGIT = "logit { ^bb0(%z: !s): %logit = nc.softcap %z cap 2.0 : !s; nc.yield %logit : !s }"
ROW = (
    "{ ^bb0(%z: tensor<13xf32>, %k: !s): %p = nc.softmax %z : tensor<13xf32>; "
    "%top = nc.reduce max %p axes [0] : tensor<13xf32> -> !s; "
    "%term = nc.mul %top, %k : !s; nc.yield %term : !s }"
)


def attention(results: str, settings: str) -> str:
    types = "!q, !k, !k" + (", !half, !half" if "rope" in settings else "")
    return f"{results} = nc.attention %a, %b, %c {settings} : ({types}) -> (!q, !lse) {SCORE}"


def signature(arguments: list[str]) -> tuple[str, str]:
    values = ", ".join(f"%{letter}" for letter in "abcdef"[: len(arguments)])
    return values, ", ".join(f"!{each}" for each in arguments)


def gradient_of(name: str, arguments: str) -> str:
    values, types = signature(arguments.split())
    return f"%l, %y = nc.grad @{name}_loss({values}) wrt [0] : ({types}) -> (!s, !{arguments[0]})"


ANGLES = (
    "%angle = nc.iota axis 0 : !half; %cos = nc.cos %angle : !half; %sin = nc.sin %angle : !half; "
)

# The types of %a, %b and so on, the type of %y, and the ops that give it. A case is named after its
# op, with a variant behind two underscores.
CASES = {
    **{
        op: ("m", "m", f"%y = nc.{op} %a : !m")
        for op in "neg abs exp tanh sigmoid erf sin cos floor round stop_gradient softmax".split()
    },
    **{op: ("m", "m", POSITIVE + f"%y = nc.{op} %p : !m") for op in "log sqrt rsqrt".split()},
    **{op: ("m m", "m", f"%y = nc.{op} %a, %b : !m") for op in "add sub mul max min".split()},
    "mul__square": ("m", "m", "%y = nc.mul %a, %a : !m"),
    "div": ("m m", "m", POSITIVE + "%y = nc.div %b, %p : !m"),
    "pow": ("m m", "m", POSITIVE + "%y = nc.pow %p, %b : !m"),
    "pow__negative_base": ("m", "m", "%n = nc.constant dense<5.0> : !m; %y = nc.pow %a, %n : !m"),
    "select": ("m m mask", "m", "%y = nc.select %c, %a, %b : !m"),
    "convert": ("m", "m", "%y = nc.convert %a : !m -> !m"),
    "broadcast": ("c", "cube", "%y = nc.broadcast %a axes [0, 2] : !c -> !cube"),
    "reshape": ("m", "t", "%y = nc.reshape %a : !m -> !t"),
    "transpose": ("cube", "turned", "%y = nc.transpose %a order [1, 2, 0] : !cube -> !turned"),
    "slice": ("m", "half", "%y = nc.slice %a axis 1 from 1 : !m -> !half"),
    "pad": ("m", "wide", "%y = nc.pad %a axis 1 from 3 : !m -> !wide"),
    "concat": ("half m", "wide", "%y = nc.concat %a, %b, %a axis 1 : !half, !m, !half -> !wide"),
    "dynamic_slice": (
        "wide i",
        "half",
        "%y = nc.dynamic_slice %a axis 1 from %b : !wide, !i -> !half",
    ),
    "update": ("wide half i", "wide", "%y = nc.update %a, %b axis 1 from %c : !wide, !half, !i"),
    "gather": ("m ids", "m", "%g = nc.gather %a, %b : !m, !ids -> !m; %y = nc.mul %g, %a : !m"),
    "scatter_add": ("m ids m", "m", "%y = nc.scatter_add %a, %b, %c : !m, !ids, !m"),
    "take": ("m picks", "half", "%y = nc.take %a, %b axis 1 : !m, !picks -> !half"),
    "scatter": ("m picks half", "m", "%y = nc.scatter %a, %b, %c axis 1 : !m, !picks, !half"),
    "cumsum": ("long", "long", "%y = nc.cumsum %a axis 1 : !long"),
    "cumsum__reverse": ("cube", "cube", "%y = nc.cumsum %a axis 0 reverse : !cube"),
    "reduce": ("cube", "m", "%y = nc.reduce sum %a axes [1] : !cube -> !m"),
    "reduce__max": ("cube", "r", "%y = nc.reduce max %a axes [1, 2] : !cube -> !r"),
    "reduce__tie": (
        "r",
        "r",
        "%all = nc.broadcast %a axes [0] : !r -> !m; %y = nc.reduce max %all axes [1] : !m -> !r",
    ),
    "matmul": ("turned m", "rows", "%y = nc.matmul %a, %b : !turned, !m -> !rows"),
    "matmul__batched": (
        "cube batched",
        "pairs",
        "%y = nc.matmul %a, %b : !cube, !batched -> !pairs",
    ),
    "rms_norm": ("m", "m", "%y = nc.rms_norm %a eps 0.25 : !m"),
    "layer_norm": ("m", "m", "%y = nc.layer_norm %a eps 0.25 : !m"),
    "l2_norm": ("m", "m", "%y = nc.l2_norm %a eps 0.25 : !m"),
    "softcap": ("m", "m", "%y = nc.softcap %a cap 0.75 : !m"),
    "shift": ("cube", "cube", "%y = nc.shift %a axis 0 : !cube"),
    "rope": ("q", "q", ANGLES + "%y = nc.rope %a, %cos, %sin : !q, !half"),
    "rope__tables": ("q half half", "q", "%y = nc.rope %a, %b, %c : !q, !half"),
    "attention": ("q k k", "q", attention("%y, %lse", "causal window 2")),
    "attention__lse": ("q k k", "lse", attention("%out, %y", "causal")),
    "attention__norm_first": (
        "q k k",
        "q",
        ANGLES + attention("%y, %lse", "rope(%cos, %sin) norm l2 eps 0.25"),
    ),
    "attention__rope_first": (
        "q k k",
        "q",
        ANGLES + attention("%y, %lse", "rope(%cos, %sin) norm rms eps 0.25 rope_first"),
    ),
    "attention__tables": ("q k k half half", "q", attention("%y, %lse", "rope(%d, %e) causal")),
    "linear_cross_entropy": (
        "m columns ids",
        "r",
        f"%y = nc.linear_cross_entropy %a, %b, %c classes 12 : (!m, !columns, !ids) -> !r {LOGIT}",
    ),
    "linear_loss": (
        "m columns r",
        "r",
        f"%y = nc.linear_loss(%a) times(%b) rows(%c) : (!m, !columns, !r) -> !r {ROW}",
    ),
    # Second derivatives, which go through the gradient ops of the composites.
    "grad": ("m m", "m", gradient_of("tanh", "m m")),
    "attention_grad": ("q k k q", "q", gradient_of("attention", "q k k q")),
    "linear_cross_entropy_grad": (
        "m columns ids r",
        "m",
        gradient_of("linear_cross_entropy", "m columns ids r"),
    ),
    "linear_loss__grad": ("m columns r r", "m", gradient_of("linear_loss", "m columns r r")),
}


def print_case(name: str, arguments: list[str], result: str, ops: str) -> None:
    """The loss weighs each element of %y by one more argument."""
    wrt = [i for i, each in enumerate(arguments) if TYPES[each].endswith("f32")]
    values, types = signature([*arguments, result])
    declared = ", ".join(f"{v}: {t}" for v, t in zip(values.split(", "), types.split(", ")))
    gradients = ", ".join(f"!{arguments[i]}" for i in wrt)
    body = ops.replace("; ", "\n  ")
    print(f"""
func.func private @{name}_loss({declared}) -> !s {{
  {body}
  %weighed = nc.mul %y, {values[-2:]} : !{result}
  %loss = nc.reduce sum %weighed axes {list(range(TYPES[result].count("x")))} : !{result} -> !s
  return %loss : !s
}}
func.func @{name}({declared}) -> ({gradients}) {{
  %loss, %grad:{len(wrt)} = nc.grad @{name}_loss({values}) wrt {wrt} : ({types}) -> (!s, {gradients})
  return {", ".join(f"%grad#{i}" for i in range(len(wrt)))} : {gradients}
}}""")


def main() -> None:
    ops = set(re.findall(r"^### `nc\.(\w+)`", (ROOT / "docs/ops.md").read_text(), re.M))
    covered = {name.split("__")[0] for name in CASES} | set(" ".join(NO_RULE.values()).split())
    if ops != covered:
        sys.exit(f"ops without a case, or cases without an op: {sorted(ops ^ covered)}")
    for alias, shape in TYPES.items():
        print(f"!{alias} = tensor<{shape}>")
    for name, (arguments, result, body) in CASES.items():
        print_case(name, arguments.split(), result, body)


if __name__ == "__main__":
    main()
