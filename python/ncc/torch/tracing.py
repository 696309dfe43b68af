"""Keeps what tracing would drop from a graph, although the gradients depend on it."""

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from traceback import StackSummary
from typing import Any
from unittest import mock

import torch
from torch.autograd.function import FunctionCtx, FunctionMeta, _is_setup_context_defined
from torch.fx.proxy import TracerBase
from torch.nn.modules._functions import BackwardHookFunction
from torch.utils.checkpoint import CheckpointFunction

from .._programs import Error
from .refusals import LIBRARIES

#: The whole process sees the replacements below, which ask which thread calls them.
_lock = threading.RLock()


class _Context(FunctionCtx):
    to_save: Any = ()
    non_differentiable: Any = ()
    dirty_tensors: Any = ()
    needs_input_grad: tuple[bool, ...]

    @property
    def saved_tensors(self) -> tuple[torch.Tensor | None, ...]:
        # A backward may overwrite them, and here it runs before the rest of the forward pass.
        return tuple(None if x is None else x.clone() for x in self.to_save)


def _is_float(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and (x.is_floating_point() or x.is_complex())


def _as_tuple(x: Any) -> tuple[Any, ...]:
    return x if isinstance(x, tuple) else (x,)


def _forward_and_backward(cls: Any, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Stands for the `forward` of an autograd.Function, and traces its `backward` too."""
    context, is_apart = _Context(), _is_setup_context_defined(cls.setup_context)
    bound = inspect.signature(forward).bind(*args, **kwargs)
    inputs = bound.args if is_apart else bound.args[1:]
    context.needs_input_grad = tuple(map(_is_float, inputs))
    given = forward(*[context] * (not is_apart), *inputs, **bound.kwargs)
    if is_apart:
        cls.setup_context(context, inputs, given)
    results, fixed = _as_tuple(given), set(map(id, context.non_differentiable))
    incoming = {
        place: torch.ops.ncc.result_gradient(x)
        for place, x in enumerate(results)
        if _is_float(x) and id(x) not in fixed
    }

    def gradient_of(place: int, x: Any) -> Any:
        if place in incoming:
            return incoming[place].clone()
        return torch.zeros_like(x) if isinstance(x, torch.Tensor) else None

    # It is refused only if a gradient turns out to reach it.
    refusal, pairs = "", [(x, x) for x in inputs if _is_float(x)]
    backward = cls.vjp if cls.backward is torch.autograd.Function.backward else cls.backward
    if context.dirty_tensors:
        raise Error(f"cannot import the autograd.Function {cls.__name__}: it writes to its input")
    try:
        outgoing = _as_tuple(backward(context, *map(gradient_of, range(len(results)), results)))
        pairs = [(x, g) for x, g in zip(inputs, outgoing) if _is_float(x) and g is not None]
    except Exception as error:
        refusal = "its backward cannot be traced: " + str(error).partition("\n")[0]
    new = [x.detach() if _is_float(x) else x for x in results]
    if incoming:
        lists = [[new[place] for place in incoming], list(incoming.values())]
        lists += [[x for x, _ in pairs], [g for _, g in pairs]]
        for place, x in zip(incoming, torch.ops.ncc.with_backward(*lists, cls.__name__, refusal)):
            new[place] = x
    return tuple(new) if isinstance(given, tuple) else new[0]


def _refuse_module_hook(*_: Any) -> None:
    raise Error("cannot import a module that has a backward hook")


def _refuse_hook(tensor: torch.Tensor, hook: Any) -> None:
    raise Error(f"cannot import the hook {getattr(hook, '__qualname__', hook)} on a gradient")


def _enter_inference_mode(self: Any) -> None:
    self.grad_mode = torch.set_grad_enabled(not self.mode)


def _exit_inference_mode(self: Any, *error: Any) -> None:
    self.grad_mode.__exit__(*error)


def _innermost_frame(self: Any, frames: StackSummary) -> StackSummary:
    """PyTorch would keep only those of functions that are named `forward`."""
    return StackSummary.from_list([f for f in frames if not f.filename.startswith(LIBRARIES)][-1:])


@contextlib.contextmanager
def tracing() -> Iterator[None]:
    """Goes around `torch.export.export` or `make_fx`. Other threads are not affected."""
    thread = threading.get_ident()
    is_in_function = False
    set_grad_enabled = torch._C._set_grad_enabled
    data = inspect.getattr_static(torch.Tensor, "data")

    def replaced(owner: type, name: str, new: Any) -> Any:
        old = inspect.getattr_static(owner, name)

        class Either:
            def __get__(self, instance: Any, kind: type | None = None) -> Any:
                return (new if threading.get_ident() == thread else old).__get__(instance, kind)

        return mock.patch.object(owner, name, Either())

    def forward_of(cls: Any) -> Any:
        """`apply` asks for it at each call, whereas users keep `apply` itself under other names."""
        own = next(vars(base)["forward"] for base in cls.__mro__ if "forward" in vars(base))
        forward = own.__get__(None, cls)
        # The graph has these as regions.
        is_region = cls.__module__.startswith("torch._higher_order_ops")
        if threading.get_ident() != thread or is_in_function or is_region:
            return forward

        @functools.wraps(forward)
        def traced(*args: Any, **kwargs: Any) -> Any:
            nonlocal is_in_function
            is_in_function = True
            try:
                # The graph does not know that `apply` has turned gradients off, and at the end
                # of a `no_grad` it would learn that they stay off.
                with mock.patch.object(torch._C, "_set_grad_enabled", set_grad_enabled_elsewhere):
                    return _forward_and_backward(cls, forward, *args, **kwargs)
            finally:
                is_in_function = False

        return traced

    def data_of(x: torch.Tensor) -> torch.Tensor:
        """A tracer would take it for a constant."""
        return x.detach() if threading.get_ident() == thread else data.__get__(x)  # type: ignore[no-any-return]

    def set_grad_enabled_elsewhere(enabled: bool) -> None:
        if threading.get_ident() != thread:
            set_grad_enabled(enabled)

    with (
        _lock,
        mock.patch.object(FunctionMeta, "forward", property(forward_of), create=True),
        mock.patch.object(torch.Tensor, "data", property(data_of, data.__set__)),
        replaced(CheckpointFunction, "apply", staticmethod(lambda run, _, *args: run(*args))),
        replaced(BackwardHookFunction, "apply", staticmethod(_refuse_module_hook)),
        replaced(torch.Tensor, "register_hook", _refuse_hook),
        replaced(torch.inference_mode, "__enter__", _enter_inference_mode),
        replaced(torch.inference_mode, "__exit__", _exit_inference_mode),
        replaced(TracerBase, "_filter_traceback_frames", _innermost_frame),
    ):
        yield
