"""Softmax, norms, attention and losses, spelled as ncc raises them."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ..._ir import F32, I1, Value, where
from ..._ir.arithmetic import equal, log_sigmoid, scaled
from ..._ir.reductions import largest, mean
from ..._ir.views import repeat_axis
from .products import product
from .sources import dropped
from .table import Call, decomposition, rule

# The values of `reduction`.
_NONE, _MEAN, _SUM = range(3)


@rule("_softmax")
def softmax(c: Call, x: Value, axis: int, *_: Any) -> Value:
    rows = x.move_axis(axis, -1).reshape(x.move_axis(axis, -1).shape or (1,))
    return rows.apply("softmax").move_axis(-1, axis).reshape(x.shape)


@rule("_log_softmax")
def log_softmax(c: Call, x: Value, axis: int, *_: Any) -> Value:
    rows = x.move_axis(axis, -1)
    shifted = rows - rows.reduce("max", [-1], True).stop_gradient()
    return (shifted - shifted.apply("exp").reduce("sum", [-1], True).apply("log")).move_axis(
        -1, axis
    )


# Norms


def _normalized(op: str, x: Value, shape: Sequence[int], eps: float, gain: Any, bias: Any) -> Value:
    rows = x.reshape((*x.shape[: x.rank - len(shape)], -1))
    x = rows.norm(op, eps).reshape(x.shape)
    x = x * gain if gain else x
    return x + bias if bias else x


@rule("layer_norm")
def layer_norm(c: Call, x: Value, shape: Any, gain: Any, bias: Any, eps: float, _: bool) -> Value:
    return _normalized("layer_norm", x, shape, eps, gain, bias)


@rule("rms_norm")
def rms_norm(c: Call, x: Value, shape: Any, gain: Any, eps: float | None) -> Value:
    if eps is None:
        eps = torch.finfo(torch.promote_types(c.given(0).dtype, torch.float32)).eps
    return _normalized("rms_norm", x, shape, eps, gain, None)


@rule("group_norm")
def group_norm(c: Call, x: Value, groups: int, gain: Any, bias: Any, eps: float, _: bool) -> Value:
    x = x.reshape([x.shape[0], groups, -1]).norm("layer_norm", eps).reshape(x.shape)
    x = x * gain.broadcast(x.shape, [1]) if gain else x
    return x + bias.broadcast(x.shape, [1]) if bias else x


@decomposition("batch_norm")
def batch_norm(
    x: torch.Tensor,
    gain: Any,
    bias: Any,
    running_mean: Any,
    running_variance: Any,
    training: bool,
    momentum: float,
    eps: float,
    _: bool,
) -> torch.Tensor:
    """Its schema does not say that it writes to the running statistics."""
    if not x.numel():
        return x.clone()
    shape = [-1, *[1] * (x.dim() - 2)]
    if training:
        axes = [0, *range(2, x.dim())]
        variance, centre = torch.var_mean(x, axes, correction=0)
        if running_mean is not None:
            count = x.numel() // x.shape[1]
            unbiased = variance.detach() * (count / max(count - 1, 1))
            for running, new in [(running_mean, centre.detach()), (running_variance, unbiased)]:
                running.copy_(running * (1 - momentum) + new * momentum)
    else:
        variance, centre = running_variance.detach(), running_mean.detach()
    x = (x - centre.view(shape)) * (variance + eps).rsqrt().view(shape)
    x = x if gain is None else x * gain.view(shape)
    return x if bias is None else x + bias.view(shape)


@decomposition("_weight_norm")
def weight_norm(v: torch.Tensor, gain: torch.Tensor, axis: int) -> torch.Tensor:
    return v * (gain / torch.norm_except_dim(v, 2, axis))


# Attention


@rule("scaled_dot_product_attention")
def attention(
    c: Call,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    dropout: float,
    causal: bool,
    scale: float | None,
    grouped: bool,
) -> Value:
    if grouped:
        k, v = (repeat_axis(x, x.rank - 3, q.shape[-3] // x.shape[-3], each=True) for x in (k, v))
    scale = 1 / math.sqrt(q.shape[-1]) if scale is None else scale
    scores = scaled(product(q, k.move_axis(-1, -2)), scale)
    if causal:
        square = scores.shape[-2:]
        scores = where(c.f.iota(square, 1) <= c.f.iota(square, 0), scores, -math.inf)
    if mask and mask.element == I1:
        scores = where(mask, scores, -math.inf)
    elif mask:
        # The select keeps the NaN of a row that sees no key out of the gradients.
        scores = where(mask.compare("ne", -math.inf), scores + mask, -math.inf)
    weights = scores.apply("softmax")
    if mask:
        sees_a_key = largest(scores.compare("ne", -math.inf), -1, True).to(I1)
        weights = where(~sees_a_key, 0, weights)
    return product(dropped(c, weights, dropout) if dropout else weights, v)


# Losses


def _reduced(losses: Value, reduction: int) -> Value:
    if reduction == _NONE:
        return losses
    return mean(losses) if reduction == _MEAN else losses.reduce("sum", range(losses.rank))


def _class_loss(
    logs: Value,
    targets: Value,
    weights: Value | None,
    reduction: int,
    ignored: int,
    smoothing: float,
) -> Value:
    """`logs` has the classes last."""
    f, classes = logs.function, logs.shape[-1]
    targets = targets.reshape(logs.shape[:-1])
    counted = targets.compare("ne", ignored) if abs(ignored) < 2**31 else equal(targets, targets)
    targets = where(counted, targets, -1)
    is_target = equal(f.iota(logs.shape, -1), targets.broadcast(logs.shape, range(targets.rank)))
    losses = -where(is_target, logs, 0).reduce("sum", [-1])
    shares = counted.to(F32)
    if weights:
        weights = weights.stop_gradient()
        shares = where(counted, weights.gather(targets), 0)
        losses = losses * shares
    if smoothing:
        evenly = where(counted, -(logs * weights if weights else logs).reduce("sum", [-1]), 0)
        losses = losses * (1 - smoothing) + evenly * (smoothing / classes)
    if reduction == _MEAN:
        return _reduced(losses, _SUM) / _reduced(shares, _SUM)
    return _reduced(losses, reduction)


def _classes_last(x: Value) -> Value:
    return x.move_axis(min(1, x.rank - 1), -1)


@rule("nll_loss nll_loss_nd nll_loss2d")
def nll_loss(
    c: Call, logs: Value, targets: Value, weights: Any, reduction: int, ignored: int
) -> Value:
    return _class_loss(_classes_last(logs), targets, weights, reduction, ignored, 0)


@rule("cross_entropy_loss")
def cross_entropy(
    c: Call,
    logits: Value,
    targets: Value,
    weights: Any,
    reduction: int,
    ignored: int,
    smoothing: float,
) -> Value:
    logs = log_softmax(c, _classes_last(logits), -1)
    if targets.element != F32:
        return _class_loss(logs, targets, weights, reduction, ignored, smoothing)
    shares = _classes_last(targets)
    if smoothing:
        shares = shares * (1 - smoothing) + smoothing / logs.shape[-1]
    terms = logs * shares
    return _reduced(-(terms * weights if weights else terms).reduce("sum", [-1]), reduction)


@rule("mse_loss")
def mse_loss(c: Call, x: Value, target: Value, reduction: int) -> Value:
    error = c.cast(x) - c.cast(target)
    return _reduced(error * error, reduction)


def _huber(x: Value, target: Value, delta: float) -> Value:
    """Divided by `delta`."""
    error = (x - target).apply("abs")
    return (
        where(error < delta, error * error * (0.5 / delta), error - delta / 2) if delta else error
    )


rule("smooth_l1_loss")(lambda c, x, y, reduction, beta: _reduced(_huber(x, y, beta), reduction))
rule("huber_loss")(lambda c, x, y, reduction, by: _reduced(_huber(x, y, by) * by, reduction))
rule("soft_margin_loss")(lambda c, x, y, reduction: _reduced(-log_sigmoid(x * y), reduction))


@rule("binary_cross_entropy_with_logits")
def logistic_loss(c: Call, x: Value, target: Value, weights: Any, positive: Any, how: int) -> Value:
    logs = log_sigmoid(x)
    losses = (1 - target) * x - (logs * ((positive - 1) * target + 1) if positive else logs)
    return _reduced(losses * weights if weights else losses, how)


@rule("binary_cross_entropy")
def binary_cross_entropy(c: Call, p: Value, target: Value, weights: Any, reduction: int) -> Value:
    # PyTorch bounds the logarithms by -100, and apart from that the derivative's divisor by 1e-12.
    fixed = p.stop_gradient()
    yes, no = (x.apply("log").apply("max", -100) for x in (fixed, 1 - fixed))
    slope = ((fixed - target) / (fixed * (1 - fixed)).apply("max", 1e-12)).stop_gradient()
    losses = (target - 1) * no - target * yes + slope * (p - fixed)
    return _reduced(losses * weights if weights else losses, reduction)
