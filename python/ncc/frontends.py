"""Models of other frameworks. Each framework is imported only when it is needed."""

from collections.abc import Callable
from typing import Any

from ._files import require
from .model import Model


def from_torch(
    module: Any, tokens: Any, loss: Callable[[Any, Any, Any], Any] | None = None, **keywords: Any
) -> Model:
    """Compiles a PyTorch module, with the weights that it has now.

    `tokens` is an example batch, and `module(tokens)` gives logits or an object with `.logits`.
    `loss(module, tokens, targets)` gives a scalar, by default the mean cross-entropy of the targets
    that are not negative. The keywords are those of `ncc.compile`.
    """
    require("torch", "ncc.from_torch")
    from .torch import models

    return models.from_torch(module, tokens, loss, **keywords)


def to_torch(model: Model, module: Any) -> None:
    """Copies the parameters of a model from `from_torch` back into its module."""
    from .torch import models

    models.to_torch(model, module)


def from_jax(
    apply: Callable[..., Any],
    params: Any,
    tokens: Any,
    loss: Callable[..., Any] | None = None,
    **keywords: Any,
) -> Model:
    """Compiles a JAX function, with these weights: a pytree, or an NNX module.

    `tokens` is an example batch, and `apply(params, tokens)` gives logits or an object with
    `.logits`. `loss(params, tokens, targets)` gives a scalar, by default the mean cross-entropy of
    the targets that are not negative. Either may take a `key`, which is new in each training step.
    The keywords are those of `ncc.compile`.
    """
    require("jax", "ncc.from_jax")
    from .jax import models

    return models.from_jax(apply, params, tokens, loss, **keywords)


def to_jax(model: Model, params: Any) -> Any:
    """A copy of the parameters that `from_jax` was given, with the model's weights in it."""
    require("jax", "ncc.to_jax")
    from .jax import models

    return models.to_jax(model, params)
