"""Keeps what tracing would drop from a graph, although the gradients depend on it."""

import contextlib
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch.autograd.function import FunctionCtx, _is_setup_context_defined
from torch.nn.modules._functions import BackwardHookFunction
from torch.utils.checkpoint import CheckpointFunction

from .._programs import Error

#: The replacements below are seen by the whole process.
_lock = threading.RLock()


class _Context(FunctionCtx):
    to_save: Any = ()
    non_differentiable: Any = ()
    dirty_tensors: Any = ()
    needs_input_grad: tuple[bool, ...]

    @property
    def saved_tensors(self) -> tuple[torch.Tensor | None, ...]:
        # A backward pass may overwrite them, and here it runs before the rest of the forward pass.
        return tuple(None if x is None else x.clone() for x in self.to_save)


def _is_float(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and (x.is_floating_point() or x.is_complex())


def _as_tuple(x: Any) -> tuple[Any, ...]:
    return x if isinstance(x, tuple) else (x,)


def _forward(cls: Any, context: _Context, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """Gives the inputs in order, and the results."""
    is_apart = _is_setup_context_defined(cls.setup_context)
    if is_apart or kwargs:
        bound = inspect.signature(cls.forward).bind(*[context] * (not is_apart), *args, **kwargs)
        bound.apply_defaults()
        args = bound.args[not is_apart :]
    context.needs_input_grad = tuple(map(_is_float, args))
    if not is_apart:
        return args, cls.forward(context, *args)
    results = cls.forward(*args)
    cls.setup_context(context, args, results)
    return args, results


def _apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
    """Traces an autograd.Function's backward beside its forward."""
    if cls is CheckpointFunction:
        return args[0](*args[2:])
    if cls is BackwardHookFunction:
        raise Error("cannot import a module that has a backward hook")
    context = _Context()
    needs_backward = torch.is_grad_enabled()
    with torch.no_grad():
        args, given = _forward(cls, context, args, kwargs)
        results = _as_tuple(given)
        if not needs_backward or not any(map(_is_float, args)):
            return given
        if context.dirty_tensors:
            raise Error(f"cannot import {cls.__qualname__}: it writes to its input")
        fixed = set(map(id, context.non_differentiable))
        varying = [x for x in results if _is_float(x) and id(x) not in fixed]
        incoming = {id(x): torch.ops.ncc.result_gradient(x) for x in varying}
        if not varying:
            return given

        def gradient_of(x: Any) -> Any:
            if id(x) in incoming:
                return incoming[id(x)].clone()
            return torch.zeros_like(x) if isinstance(x, torch.Tensor) else None

        if len(incoming) < len(varying):
            raise Error(f"cannot import {cls.__qualname__}: it returns one tensor twice")
        backward = cls.vjp if cls.backward is torch.autograd.Function.backward else cls.backward
        try:
            outgoing = _as_tuple(backward(context, *map(gradient_of, results)))
        except Exception as error:
            reason = str(error).partition("\n")[0]
            raise Error(f"cannot trace the backward of {cls.__qualname__}: {reason}") from error
    pairs = [(x, g) for x, g in zip(args, outgoing) if _is_float(x) and g is not None]
    inputs, gradients = [x for x, _ in pairs], [g for _, g in pairs]
    tied = torch.ops.ncc.with_backward(
        varying, list(incoming.values()), inputs, gradients, cls.__qualname__
    )
    new = dict(zip(incoming, tied))
    results = tuple(new.get(id(x), x.detach() if _is_float(x) else x) for x in results)
    return results if isinstance(given, tuple) else results[0]


def _refuse_hook(tensor: torch.Tensor, hook: Any) -> None:
    raise Error(f"cannot import the hook {getattr(hook, '__qualname__', hook)} on a gradient")


def _enter_inference_mode(self: Any) -> None:
    self.no_grad = torch.set_grad_enabled(not self.mode)


def _exit_inference_mode(self: Any, *error: Any) -> None:
    self.no_grad.__exit__(*error)


@contextlib.contextmanager
def tracing() -> Iterator[None]:
    """Goes around `torch.export.export` or `make_fx`. Other threads are not affected."""
    thread = threading.get_ident()

    def replaced(owner: type, name: str, new: Any) -> Any:
        old = inspect.getattr_static(owner, name)

        class Either:
            def __get__(self, instance: Any, kind: type | None = None) -> Callable[..., Any]:
                chosen = new if threading.get_ident() == thread else old
                bound: Callable[..., Any] = chosen.__get__(instance, kind)
                return bound

        return mock.patch.object(owner, name, Either())

    with (
        _lock,
        replaced(torch.autograd.Function, "apply", classmethod(_apply)),
        replaced(torch.Tensor, "register_hook", _refuse_hook),
        replaced(torch.inference_mode, "__enter__", _enter_inference_mode),
        replaced(torch.inference_mode, "__exit__", _exit_inference_mode),
    ):
        yield
