"""Ways to move elements that take several `nc` ops."""

from collections.abc import Sequence

from .values import Number, Value, concat


def replaced(shape: Sequence[int], axis: int, count: int, *sizes: int) -> tuple[int, ...]:
    return (*shape[:axis], *sizes, *shape[axis + count :])


def strided(x: Value, axis: int, start: int, count: int, step: int) -> Value:
    """Every `step`th element of an axis."""
    if step == 1 or count == 1:
        return x.slice(axis, start, count)
    # The runs start as early as they can, so that x[0::2] and x[1::2] share one reshape.
    first = start - start % step
    runs = x.slice(axis, first, min(count * step, x.shape[axis] - first)).pad(axis, 0, count * step)
    runs = runs.reshape(replaced(x.shape, axis, 1, count, step))
    return runs.slice(axis + 1, start - first, 1).reshape(x.shape_with(axis, count))


def spread(x: Value, axis: int, step: int) -> Value:
    """Puts `step - 1` zeros between neighbours."""
    count = x.shape[axis]
    runs = x.reshape(replaced(x.shape, axis, 1, count, 1)).pad(axis + 1, 0, step)
    return runs.reshape(x.shape_with(axis, count * step)).slice(axis, 0, (count - 1) * step + 1)


def repeat_axis(x: Value, axis: int, times: int, *, each: bool) -> Value:
    """Repeats each element of an axis in place, or else the whole axis."""
    if times == 1:
        return x
    new = axis + each
    copies = x.broadcast(replaced(x.shape, new, 0, times), [a + (a >= new) for a in range(x.rank)])
    return copies.reshape(x.shape_with(axis, x.shape[axis] * times))


def picked(x: Value, axis: int, ids: Value) -> Value:
    """The elements of an axis with these ids, whose axes take its place."""
    axis = x.axis(axis)
    rows = x.move_axis(axis, 0).gather(ids)
    before = range(ids.rank, ids.rank + axis)
    return rows.transpose([*before, *range(ids.rank), *range(before.stop, rows.rank)])


def flipped(x: Value, axis: int) -> Value:
    return picked(x, axis, x.shape[axis] - 1 - x.function.iota([x.shape[axis]]))


def padded(x: Value, axis: int, before: int, after: int, fill: Number = 0) -> Value:
    """Negative amounts cut."""
    size = x.shape[axis]
    if size + min(before, 0) + min(after, 0) <= 0:
        return x.function.full(x.shape_with(axis, size + before + after), fill, x.element)
    x = x.slice(axis, max(-before, 0), size + min(before, 0) + min(after, 0))
    if fill == 0:
        return x.pad(axis, max(before, 0), size + before + after)
    left, right = (
        x.function.full(x.shape_with(axis, max(n, 0)), fill, x.element) for n in (before, after)
    )
    return concat([left, x, right], axis)


def untransposed(x: Value, order: list[int]) -> Value:
    return x.transpose(order.index(axis) for axis in range(x.rank))


def stacked(taps: Sequence[Value], axis: int) -> Value:
    shape = taps[0].shape
    return concat([tap.reshape((*shape[:axis], 1, *shape[axis:])) for tap in taps], axis)
