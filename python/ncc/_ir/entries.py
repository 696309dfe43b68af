"""The functions of an imported model, as docs/models.md describes them."""

from typing import Any

from .functions import Function
from .text import I32, Element, Shape
from .values import Value


class ModelFunction(Function):
    """`forward` or `loss`, or with "training_" in front the private form that takes a seed."""

    def __init__(self, name: str) -> None:
        super().__init__(name, public=not name.startswith("training_"))

    def _declare(self, name: str, shape: Shape, element: Element, more: dict[str, Any]) -> Value:
        return self.argument(shape, element, {"nc.name": name, **more} if self.public else {}, name)

    def parameter(self, name: str, shape: Shape, element: Element, *, frozen: bool) -> Value:
        attributes = {"nc.role": "parameter", **({"nc.frozen": None} if frozen else {})}
        return self._declare(name, shape, element, attributes)

    def sequences(self, name: str, shape: Shape, vocabulary: int | None = None) -> Value:
        """The "tokens" or "targets". The runtime refuses ids outside the vocabulary."""
        limits = {"nc.range": (0, vocabulary)} if vocabulary else {}
        return self._declare(name, shape, I32, {"nc.batch_axis": 0, "nc.time_axis": 1, **limits})

    def seed(self) -> Value:
        """Comes after the other arguments."""
        return self.full((), 0, I32) if self.public else self.argument((), I32, name="seed")

    def gives(self, result: Value) -> None:
        name = "logits" if self.name == "forward" else "loss"
        self.returns([result], [{"nc.name": name}] if self.public else ())
