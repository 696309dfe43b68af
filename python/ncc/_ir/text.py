"""How MLIR spells types, numbers, names, attributes and locations."""

import math
import re
from collections.abc import Mapping
from typing import Any, Final, Literal

import numpy as np

from .._programs import Error

Element = Literal["f32", "i32", "i1"]
F32: Final[Element] = "f32"
I32: Final[Element] = "i32"
I1: Final[Element] = "i1"
Shape = tuple[int, ...]
#: None is a unit attribute, a tuple of integers an `array<i64>`, and a mapping a dictionary.
Attributes = Mapping[str, Any]
#: A file and a line.
Location = tuple[str, int]

MAX_RANK = 8
#: A larger constant is written as the hex digits of its bytes, which is shorter.
_MAX_LISTED = 256


class Unsupported(Error):
    """What `nc` cannot express. A frontend adds the op and its line."""


def tensor_type(shape: Shape, element: Element) -> str:
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def quoted(text: str) -> str:
    def escape(byte: int) -> str:
        return chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}"

    return '"' + "".join(map(escape, text.encode(errors="surrogateescape"))) + '"'


def identifier(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][\w.$]*", name, re.ASCII) else quoted(name)


def _real(number: np.floating[Any]) -> str:
    """The shortest digits that give the number back, or the bits of one that has none."""
    if not math.isfinite(number):
        return "0x" + number.tobytes()[::-1].hex().upper()
    digits = str(number)
    return digits if "." in digits else digits.replace("e", ".0e")


def as_elements(values: Any, element: Element) -> np.ndarray[Any, Any]:
    array = np.asarray(values)
    if element == I32:
        fits = (array > -(2**31) - 1) & (array < 2**31)
        if not np.all(fits):
            raise Unsupported(f"{array[~fits].flat[0]} does not fit in a 32-bit integer")
    with np.errstate(over="ignore"):
        return array.astype({F32: "<f4", I32: "<i4", I1: "?"}[element])


def is_splat(array: np.ndarray[Any, Any]) -> bool:
    bits = array.reshape(-1).view(f"u{array.itemsize}")
    return bool((bits == bits[:1]).all())


def dense(array: np.ndarray[Any, Any]) -> str:
    def spell(part: Any) -> str:
        if part.ndim:
            return f"[{', '.join(map(spell, part))}]"
        return _real(part[()]) if part.dtype.kind == "f" else str(part).lower()

    if array.size > _MAX_LISTED and array.dtype.kind != "b":
        return f'dense<"0x{array.tobytes().hex().upper()}">'
    return f"dense<{spell(array)}>"


def _attribute(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        return f"{_real(np.float64(value))} : f64"
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, tuple):
        return f"array<i64: {', '.join(map(str, value))}>"
    if isinstance(value, list):
        return f"[{', '.join(map(_attribute, value))}]"
    return dictionary(value)


def dictionary(attributes: Attributes) -> str:
    items = (
        identifier(key) + ("" if value is None else f" = {_attribute(value)}")
        for key, value in attributes.items()
    )
    return "{" + ", ".join(items) + "}"


def origin(location: Location | None) -> str:
    """What ends an op's line. ncc reads a comment as a location only if it is one word."""
    if location is None:
        return ""
    file, line = location
    if "." in file and "//" not in file and file.isprintable() and " " not in file:
        return f"  // {file}:{line}"
    return f" loc({quoted(file)}:{line}:0)"
