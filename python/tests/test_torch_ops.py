"""Every imported op against PyTorch's own, on its OpInfo samples, gradients included.

NCC_TEST_ALL_SAMPLES=1 takes all samples, and NCC_TEST_TARGET=reference runs the interpreter in place
of the CPU's kernels.
"""

import gc
import itertools
import math
import os
import re
import warnings
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
import transformers.integrations.moe  # noqa: F401
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_unflatten
from torch_cases import Cases, imported, recorded

import ncc
from ncc.torch.decompose import Recipes, tensors_in
from ncc.torch.ops.table import BORROWED, DECOMPOSITIONS, RANDOM, RULES, name_of

aten = torch.ops.aten
ALL = bool(os.environ.get("NCC_TEST_ALL_SAMPLES"))
#: How many samples of each type are compared, evenly spread over an op's first ones.
SAMPLES = {torch.float32: 12, torch.int64: 3, torch.bool: 2}
FIRST = 200
MAX_ELEMENTS = 3000

# Their results are rounded to 16 bits, not defined, or random.
UNDEFINED = "bfloat16|half|empty|new_empty|rand|bernoulli|uniform|normal$|exponential"
# None of these is in the table, and their samples are slow to make.
FOREIGN = r"""
    fft\. | jiterator | signal\. | sparse | special\. | masked\. | linalg\.(?!vector_norm|solve_triangular) | svd | pca
    | lu | ormqr | histogram | as_strided | cholesky | unique | .*grid_sample | .*unpool | .*_backward
    | .*ctc_loss | .*embedding_bag | .*fractional | .*quantile | i?stft | polygamma | _segment
"""
INFOS = [info for info in op_db if not re.match(f"{UNDEFINED}|{FOREIGN}", info.name, re.VERBOSE)]


def spread(items, count):
    return (
        items
        if ALL or len(items) <= count
        else [items[-1 - at * len(items) // count] for at in range(count)]
    )


def as_function(info, sample):
    leaves, layout = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [place for place, x in enumerate(leaves) if isinstance(x, torch.Tensor)]

    def function(*tensors):
        given = dict(zip(places, tensors))
        x, args, kwargs = tree_unflatten([given.get(*pair) for pair in enumerate(leaves)], layout)
        return info.op(x, *args, **kwargs)

    # Some samples are views of one tensor.
    return function, [
        leaves[at].detach().clone().requires_grad_(leaves[at].requires_grad) for at in places
    ]


def samples_of(info, dtype, count):
    # On some samples of these, PyTorch's own rounding in f32 passes the tolerance.
    if info.name.endswith(("layer_norm", "logcumsumexp")) and dtype == torch.float32:
        dtype = torch.float64
    torch.manual_seed(0)
    samples = info.sample_inputs_func(info, "cpu", dtype, dtype.is_floating_point)

    def fits(sample):
        # The gradient of one normalized number is 0, and in f32 is rounding error alone.
        if info.name.endswith("normalize") and sample.input.dim():
            if sample.input.shape[sample.kwargs.get("dim", 1)] == 1:
                return False
        tensors = tensors_in([sample.input, sample.args, sample.kwargs])
        sizes = range(0 if ALL else 1, MAX_ELEMENTS)
        return all(x.layout == torch.strided and x.numel() in sizes for x in tensors) and all(
            torch.equal(x, x.int()) for x in tensors if x.dtype == torch.int64
        )

    first = enumerate(itertools.islice(samples, None if ALL else FIRST))
    chosen = spread([pair for pair in first if fits(pair[1])], count)
    return [(number, *as_function(info, sample)) for number, sample in chosen]


def floats(*shape):
    return torch.randn(shape).requires_grad_()


def more_samples():
    """For the overloads that no OpInfo reaches."""
    x, y, ids = floats(3, 4), floats(3, 4), torch.tensor([[0, 2, 1, 1], [1, 0, 2, 0]])
    whole = torch.tensor([-7, 0, 5, 1000])
    groups = [floats(9, 4), floats(4, 4, 8), torch.tensor([7, 7, 8, 9], dtype=torch.int32)]
    shifts = [aten.__lshift__, aten.__rshift__, aten.bitwise_left_shift, aten.bitwise_right_shift]
    bits = [aten.bitwise_and, aten.bitwise_or, aten.bitwise_xor]
    edges = torch.tensor([0.0, -0.0, 1, -1, 1e-20, 1e20, math.inf, -math.inf, math.nan])
    return [
        (lambda n: [op(n, 3) for op in shifts + bits] + [n & -6, aten.remainder(9, n + 1)], whole),
        (lambda n: [n.all(), n.any(), aten.div.Scalar_mode(n, 2, rounding_mode="floor")], whole),
        (lambda x: [x.clamp_max(0), aten.fmod.Scalar(x, 0.3), 2**x, aten.pow.Scalar(2, x)], x),
        (lambda x: [aten.xlogy(2, x.abs()), aten.xlogy(x, 2), aten.norm.Scalar(x)], x),
        (lambda x: aten.norm(x, 3, [1], False, dtype=torch.float64), x),
        (lambda x, y: [aten.copy(x, y[0]), aten.fill(x, y[0, 0]), aten.lift_fresh_copy(x)], x, y),
        (lambda x, y: [aten._weight_norm(x, y[:, :1]), *x.unsafe_split_with_sizes([1, 2])], x, y),
        (lambda x, y: torch.view_as_real(torch.complex(x, y).conj() * y), x, y),
        (
            lambda x, i: [aten._unsafe_index(x, [i]), aten._unsafe_index_put(x, [i], x[0], True)],
            x,
            ids,
        ),
        (lambda x, i: x.scatter(0, i, 2.0, reduce="add"), x.detach(), ids),
        (
            lambda x, i: (
                aten.nll_loss(x.T, i[0]) + aten.nll_loss2d(x.view(1, 3, 2, 2), i[:1].view(1, 2, 2))
            ),
            x,
            ids,
        ),
        (lambda x: F.unfold(x.view(1, 1, 3, 4), 2, (1, 2), 1, (2, 1)), x),
        (lambda i: aten.repeat_interleave(i[0], output_size=4), ids),
        (lambda: [torch.arange(3), torch.eye(2), aten.empty([2]).long() * 0],),
        (
            lambda: [
                aten.empty_strided([2], [1]).long() * 0,
                aten.empty_permuted([2], [0]).long() * 0,
            ],
        ),
        (lambda x: [x.atan(), x.asinh(), x.expm1(), x.log1p(), x[:, None].atan2(x)], edges),
        (
            lambda x: [*x.sort(stable=True), *x.sort(descending=True, stable=True), x.argmin()],
            edges,
        ),
        (torch._grouped_mm, *groups),
        (torch.ops.transformers.grouped_mm_fallback, *groups),
    ]


class Comparison:
    def __init__(self):
        self.compared = set()
        self.differences = []
        self._cases = Cases()

    def add(self, name, function, inputs):
        seen, find = set(), Recipes.find

        def spy(recipes, op, *rest):
            seen.add(name_of(op))
            return find(recipes, op, *rest)

        with mock.patch.object(Recipes, "find", spy):
            program = self._cases.add(name, function, inputs, recorded)
        self.compared |= seen | {name_of(node.target) for node in program.nodes}

    def add_all(self, info):
        for dtype, count in SAMPLES.items():
            # Which of equal elements it picks is not defined.
            has_ties = info.name in ("topk", "kthvalue") and dtype != torch.float32
            if has_ties or not info.supports_dtype(dtype, "cpu"):
                continue
            accepted = 0
            for number, function, inputs in samples_of(info, dtype, count):
                try:
                    self.add(f"{info.full_name}, {dtype}, sample {number}", function, inputs)
                    accepted += 1
                except ncc.Error:
                    continue
            if not accepted:
                return

    def run(self):
        self.differences += self._cases.differences()
        self._cases = Cases()


@pytest.fixture(scope="module")
def comparison():
    comparison = Comparison()
    # Collecting among the many objects of PyTorch would take most of the time.
    gc.freeze()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for start in range(0, len(INFOS), 50):
            for info in INFOS[start : start + 50]:
                comparison.add_all(info)
            comparison.run()
        for number, (function, *inputs) in enumerate(more_samples()):
            comparison.add(f"further sample {number}", function, inputs)
        comparison.run()
    gc.unfreeze()
    return comparison


def test_each_sample_is_refused_or_gives_pytorchs_results_and_gradients(comparison):
    assert not comparison.differences, "\n".join(comparison.differences)


def test_each_op_of_the_table_has_been_compared(comparison):
    table = {*RULES, *DECOMPOSITIONS, *BORROWED} - RANDOM
    # No ATen op stands for these. They are tested in test_torch_graph.py.
    own = {"ncc.result_gradient", "ncc.straight_through", "ncc.with_backward"}
    assert table - comparison.compared == own


def test_random_ops_have_pytorchs_distributions():
    def draw(x):
        size = x.shape
        return [
            *[torch.rand(size), torch.rand_like(x), torch.randn(size), torch.randn_like(x)],
            *[torch.randint(7, size), torch.randint(-3, 4, size), torch.randint_like(x, 5)],
            *[x.clone().uniform_(-1, 3), x.clone().normal_(1, 2), x.clone().exponential_(3)],
            *[x.bernoulli(), x.clone().bernoulli_(0.8), x.clone().bernoulli_(x)],
            *[F.dropout(x, 0.3), F.dropout(x, 0.3), torch.randperm(len(x))],
        ]

    x = torch.full([4000], 0.3)
    program, ours = imported(draw, [x])
    assert {name_of(node.target) for node in program.nodes} >= RANDOM
    torch.manual_seed(0)
    for place, (found, wanted) in enumerate(zip(ours, draw(x))):
        # The two-sample test of Kolmogorov and Smirnov.
        a, b = (each.float().round(decimals=4).sort().values for each in (found, wanted))
        gap = torch.searchsorted(a, b, right=True) - torch.searchsorted(b, b, right=True)
        assert gap.abs().max() < 0.05 * len(x), place
    correlations = torch.stack(ours).float().corrcoef() - torch.eye(len(ours))
    assert correlations.abs().max() < 0.07
    assert not torch.equal(imported(draw, [x], seed=1)[1][0], ours[0])
