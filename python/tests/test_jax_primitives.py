"""Each primitive that is imported against JAX itself: results and gradients, in one run of ncc."""

import os
from functools import partial
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from safetensors.numpy import load_file, save_file

import ncc
from ncc._ir import F32, Function, Module
from ncc._ir.text import as_elements
from ncc._programs import run_compiler
from ncc.jax.importer import Import
from ncc.jax.ops import complex as complex_ops
from ncc.jax.ops.table import RULES, Facts, Notes, element_of, stored
from ncc.jax.walk import REGIONS, Captured, Scope, require_no_fault

TARGET = os.environ.get("NCC_TEST_TARGET", "cpu")
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def ints(*values, dtype=np.int32):
    return np.array(values, np.int64).astype(dtype)


X, Y, CUBE = floats(4, 5), floats(4, 5), floats(3, 4, 5)
UNIT, POSITIVE = np.tanh(X) * 0.95, np.abs(X) + 0.1
KINKS = np.array([-6, -2.5, -1, -0.5, 0, 0, 0.5, 1, 1, 1.5, 2.5, 6, 7], np.float32)
SPECIAL = np.array([np.nan, -np.inf, -3e9, -200.7, -1.5, 0, 2.5, 300.2, 3e9, 5e9, np.inf], "f")
TIES = np.array([[1, 3, 3, 0, 3, 3, 2], [2, 2, 2, 2, -1, -1, 2]], np.float32)
IDS = ints([0, 3, -1], [4, -7, 3])
WHOLE = ints(0, 1, -1, 7, -7, 100, -128, 255, 40000, 2**31 - 1, -(2**31), -123456789)
DIVISORS = ints(3, 0, 2, -2, 7, -1, 5, 0, 255, -5, 3, 2**31 - 1)
BITS = ints(0, 1, 3, 7, 8, 15, 16, 31, 32, 40, 1, 5)


def each(*functions):
    return lambda *operands: [function(*operands) for function in functions]


def named(names):
    return each(*(getattr(lax, name) for name in names.split()))


@jax.custom_vjp
def reversed_gradient(x, scale):
    return x * scale


reversed_gradient.defvjp(
    lambda x, scale: (x * scale, (x, scale)),
    lambda saved, g: (-g * saved[1], (g * jnp.sin(saved[0])).mean()),
)


@jax.custom_jvp
def surrogate(x, ids):
    return jnp.round(x)[ids], x.argmax()


@surrogate.defjvp
def _(primals, tangents):
    x, ids = primals
    no_tangent = np.zeros((), jax.dtypes.float0)
    return surrogate(x, ids), ((tangents[0] * jax.nn.relu(x))[ids], no_tangent)


guided_relu = jax.custom_vjp(jax.nn.relu)
guided_relu.defvjp(lambda x: (jax.nn.relu(x), x), lambda x, g: (g * jnp.cos(x),))


def scanned(x, weights):
    def layer(carry, inputs):
        (x, count), (w, number) = carry, inputs
        x = jax.checkpoint(lambda x: jnp.tanh(x * w + weights[number, 0]))(x)
        return (x, count + 1), x.sum(0) * count

    layers = weights, jnp.arange(len(weights))
    return [lax.scan(layer, (x, 0), layers, reverse=reverse) for reverse in (False, True)]


def rotated(x):
    turns = jnp.exp(1j * jnp.arange(2.0)) * np.array([1j, 2], np.complex64)
    z = lax.complex(x[:, :2], x[:, 2:4]) * jnp.conj(turns) - x[:, 3:]
    return jnp.real(z.T), jnp.imag(-z)


def indexed(mode, x, ids):
    return [
        x.at[ids].get(mode=mode),
        x.at[:, ids, 1].get(mode=mode),
        x.at[ids, 1:3, ids[0]].get(mode=mode),
        x.at[ids].add(x[0] * 2, mode=mode),
        x.at[:, ids[1], ids[0]].subtract(x[:, 0, :3], mode=mode),
        x.at[:, ids[1, :2] - 2].set(x[:, :2] * 3, mode=mode),
        x.at[ids[1, 0], 1:3].set(7.0, mode=mode),
    ]


def windows(x, starts):
    dimensions = lax.GatherDimensionNumbers((0, 2, 3), (), (2, 0))
    return lax.gather(x, starts, dimensions, (2, 3, 2), mode="fill", fill_value=9)


def convolutions(x, w):
    convolve = partial(lax.conv_general_dilated, dimension_numbers=("NWC", "WIO", "NWC"))
    return [
        convolve(x, w, (2,), "SAME"),
        convolve(x, w[:, :1], (1,), [(2, 0)], feature_group_count=4),
        convolve(x, w[:, :2], (1,), [(1, -1)], (2,), (2,), feature_group_count=2),
    ]


def pools(x):
    settings = (1, 3), (1, 2), "SAME"
    kinds = [(-np.inf, lax.max), (np.inf, lax.min), (0.0, lax.add)]
    return [lax.reduce_window(x, *kind, *settings) for kind in kinds]


def whole_numbers(a, b, bits):
    arithmetic = named("add sub mul div rem max min lt le gt ge eq ne bitwise_and bitwise_or")
    shifts = named("shift_left shift_right_logical shift_right_arithmetic bitwise_xor")
    order = each(jnp.max, jnp.min, jnp.argmax, jnp.argmin, jnp.sort, lax.cumsum, lax.cummax)
    casts = [a.astype(dtype) for dtype in ("float32", "int8", "uint16", "uint32", "bool")]
    return arithmetic(a, b), shifts(a, bits), order(a), casts, ~a, lax.sign(a), a**3, a >> 3


def masked_softmax(x):
    with jax.softmax_custom_jvp(True):
        return jax.nn.softmax(x, 0), jax.nn.softmax(x, where=x > 0.5)


def unsharded(x):
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), ("data",))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
    x = lax.with_sharding_constraint(jax.device_put(checkpoint_name(x, "x")), sharding)
    return lax.optimization_barrier(jnp.copy(x))


#: Those of a later release are left out where it is not installed.
NEWER = each(*(getattr(lax, name) for name in ["log2", "one_minus_square"] if hasattr(lax, name)))

CASES = {
    "arithmetic": (named("add sub mul div rem atan2 lt le gt ge eq ne"), X, Y),
    "functions": (named("neg square exp exp2 expm1 tanh logistic erf erfc sin cos cbrt"), X),
    "more functions": (named("tan sinh cosh asinh atan asin acos atanh erf_inv"), UNIT),
    "roots": (each(named("log log1p sqrt rsqrt"), NEWER, lambda x: lax.acosh(x + 1)), POSITIVE),
    "powers": (lambda x, y: [x**y, x**3, x**-2, x**0, x ** jnp.arange(5)], POSITIVE, Y),
    "kinks": (each(named("abs sign floor ceil round stop_gradient"), jnp.round), KINKS),
    "ties": (lambda a, b: named("max min")(a, b) + [jnp.clip(a, -1, 1)], KINKS, KINKS[::-1]),
    "clamp": (lambda x, y: [lax.clamp(-1.0, x, 1.0), lax.clamp(y - 1, x, y)], KINKS, KINKS[::-1]),
    "activations": (
        each(jax.nn.relu, jax.nn.relu6, jax.nn.softplus, jax.nn.elu, jax.nn.gelu, jax.nn.silu),
        KINKS,
    ),
    "special values": (
        lambda x: [jnp.isfinite(x), *(x.astype(t) for t in ("int32", "uint32", "int8", "uint8"))],
        SPECIAL,
    ),
    "order of special values": (each(jnp.argsort, jnp.argmax, jnp.argmin), SPECIAL[::-1]),
    "select": (lambda i, x, y: lax.select_n(i, x, y, x * y), ints(0, 2, 1, 1, 0), X[0], Y[0]),
    "logic": (lambda a, b: [a & b, a | b, a ^ b, ~a, a.any(0), a.all(1), a < b], X > 0, Y > 0),
    **{
        f"{dtype}": (whole_numbers, WHOLE.astype(dtype), DIVISORS.astype(dtype), BITS.astype(dtype))
        for dtype in ("int32", "uint32", "int8", "uint16")
    },
    "bitcast": (lambda x: lax.bitcast_convert_type(x, jnp.uint32) > 7, WHOLE),
    "views": (
        lambda x: [
            x.reshape(6, 10).T,
            lax.reshape(x, (5, 12), (2, 0, 1)),
            x[:, None, ::-1] + x[:1, :1],
            lax.slice(x, (0, 1, 1), (3, 4, 5), (2, 1, 3)),
            jnp.tile(x[0], (2, 3)),
            jnp.repeat(x, 2, 1),
            jnp.split(x, [1, 1, 3], 2),
            jnp.stack(jnp.unstack(x, axis=1)[::-1], 2),
            jnp.concatenate([x[:, :0], x, x[:, :1]], 1),
            jnp.tril(x),
            jnp.empty(3, jnp.int32) * 0,
        ],
        CUBE,
    ),
    "copies": (unsharded, X),
    "pad": (
        lambda x: (
            [lax.pad(x, fill, [(1, -1, 0), (-1, 2, 2)]) for fill in (0.0, 3.0, x[0, 0])]
            + [jnp.pad(x, 1, constant_values=2)]
        ),
        X,
    ),
    "dynamic slices": (
        lambda x, at: [
            lax.dynamic_slice(x, (at[0], 1, at[1]), (2, 2, 3)),
            lax.dynamic_update_slice(x, x[:2, :2, :3] * 2, (at[0], 7, at[1])),
        ],
        CUBE,
        ints(1, 9),
    ),
    **{
        f"indices with {mode}": (partial(indexed, mode), CUBE, IDS)
        for mode in (None, "clip", "fill")
    },
    "indices along an axis": (
        lambda x, ids: [
            jnp.take_along_axis(x[:2], ids, 1),
            jnp.take(x, ids, 1),
            x[jnp.arange(2)[:, None], ids],
            jax.vmap(lambda row, at: row.at[at].add(row[:3]))(x[:2], ids),
            jax.vmap(lambda row, at: row.at[at].set(row[0]))(x[:2], ids[:, 0]),
            jax.vmap(lambda row, at: lax.dynamic_slice(row, (at,), (2,)))(x[:2], ids[:, 1]),
            jax.ops.segment_sum(x[:3], ids[0], 4),
            (x > 0)[ids],
            jnp.take(ids, ids),
        ],
        X,
        IDS,
    ),
    "fixed indices": (
        lambda x: [
            x.at[:, 1].set(x[:, 0]),
            x.at[1:3].add(x[:2]),
            x.at[:, ::2].set(x[:, :3]),
            x.at[jnp.array([2, 0])].multiply(x[:2], unique_indices=True),
            x.at[1].max(x[2]),
            x.at[1].min(x[2]),
            x[jnp.full(3, 2)],
            jnp.take(x, 7, 0),
        ],
        X,
    ),
    "windows": (windows, CUBE, ints([0, 0], [3, 1], [4, 0], [1, -1])),
    "reductions": (
        lambda x: (
            [f(x, axis) for f in (jnp.sum, jnp.mean, jnp.max, jnp.min) for axis in (0, 1)]
            + [x.prod(), x.var(0), x.argmax(1), x.argmin(1), jax.nn.logsumexp(x, 1)]
        ),
        TIES,
    ),
    "scans": (
        lambda x: [
            f(x, axis=1, reverse=reverse)
            for f in (lax.cumsum, lax.cumprod, lax.cummax, lax.cummin, lax.cumlogsumexp)
            for reverse in (False, True)
        ],
        TIES,
    ),
    "sorting": (
        lambda x: [
            lax.top_k(x, 3),
            jnp.sort(x, 0),
            jnp.argsort(x, descending=True),
            lax.sort((x[1], x[0], x[0] * jnp.arange(7)), num_keys=2),
            [jnp.searchsorted(jnp.sort(x[0]), x[1], side) for side in ("left", "right")],
        ],
        TIES,
    ),
    "products": (
        lambda x, y: (
            [
                jnp.einsum(spelling, x, y)
                for spelling in "abc,dec->ebad abc,adc->dba abc,abc->ab abc,dbc->da".split()
            ]
            + [x @ y[0, 0], y[0, 0] @ x[0].T, lax.dot_general(x[0], y[1, 0], (((), ()), ((), ())))]
        ),
        CUBE,
        floats(3, 4, 5),
    ),
    "products of integers": (lambda a: a @ a.T, IDS),
    "convolutions": (convolutions, floats(2, 7, 4), floats(3, 4, 4)),
    "pools": (pools, TIES),
    "complex": (rotated, X),
    "scan": (scanned, X, CUBE[:, :1].repeat(2, 0)),
    "loop": (lambda x: lax.fori_loop(1, 4, lambda i, y: y * x[i] + i, x[0]), X),
    "while": (
        lambda x: lax.while_loop(lambda s: s[0] < 9, lambda s: (s[0] * 2, s[1] + x), (1, x)),
        IDS,
    ),
    "branches": (
        lambda x, at: [
            lax.cond(x.sum() > 100, lambda x: jnp.sqrt(x - 100), jnp.sin, x),
            lax.switch(at, [jnp.sin, jnp.cos, jnp.exp], x),
            lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos),
        ],
        X,
        np.int32(1),
    ),
    "custom_vjp": (lambda x: reversed_gradient(jnp.tanh(x), x[0, 0]) * x, X),
    "a gradient in the model": (jax.grad(lambda x: (jnp.sin(x) * x).sum()), X),
    "a rule around JAX's own": (guided_relu, KINKS),
    "custom_jvp": (surrogate, X[0] * 3, ints(4, 0, 0)),
    "rules of JAX": (each(masked_softmax, lambda x: jax.scipy.special.xlogy(x, x * x)), X),
    "fixed keys": (
        lambda x: [
            x * jax.random.normal(jax.random.fold_in(jax.random.key(1), 2), x.shape),
            lax.scan(lambda y, key: (y + jax.random.uniform(key), None), x, KEYS)[0],
        ],
        X,
    ),
}
KEYS = np.array([[0, 1], [2, 3]], np.uint32)
#: Tracing in the releases that are tested makes none of these, or only in one of them.
UNREACHED = {
    "pjit",
    "closed_call",
    "reshard",
    "log2",
    "one_minus_square",
    "empty",
    "call_hi_primitive",
}


class Cases:
    def __init__(self):
        self.main, self.inputs, self.results, self.expected = Function("main"), {}, [], []
        self.primitives = set()

    def translate(self, function, inputs, f):
        notes = Notes()
        arguments = [f.argument(np.shape(x), element_of(x.dtype)) for x in inputs]
        notes.facts.update((x, Facts(has_gradient=x.element == F32)) for x in arguments)
        apply = Scope._apply

        def spy(scope, eqn, *rest):
            self.primitives.add(eqn.primitive.name)
            return apply(scope, eqn, *rest)

        scope = Scope(f, notes, Captured(), {})
        with mock.patch.object(Scope, "_apply", spy):
            results = scope.run(jax.make_jaxpr(function)(*inputs), arguments)
        require_no_fault(results)
        return [x for x in map(scope.value, results) if x.size]

    def argument(self, array):
        self.inputs[f"arg{len(self.inputs)}"] = as_elements(stored(array), element_of(array.dtype))
        return self.main.argument(array.shape, element_of(array.dtype))

    def add(self, name, function, inputs):
        f = Function("case", public=False)
        results = self.translate(function, inputs, f)
        slopes = [
            RANDOM.uniform(0.5, 1.5, x.shape).astype("f") for x in results if x.element == F32
        ]
        loss = f.full((), 0, F32)
        for x in (x for x in results if x.element == F32):
            loss += (x * f.argument(x.shape, F32)).reduce("sum", range(x.rank))
        f.returns([loss, *results])
        wrt = [place for place, x in enumerate(inputs) if x.dtype == np.float32]
        operands = [self.argument(np.asarray(x)) for x in [*inputs, *slopes]]
        self.results += (self.main.grad(f, operands, wrt) if wrt else self.main.call(f, operands))[
            1:
        ]

        def their_loss(*inputs):
            results = [x for x in jax.tree.leaves(function(*inputs)) if x.size]
            terms = zip((x for x in results if x.dtype == np.float32), slopes, strict=True)
            return sum(((x * slope).sum() for x, slope in terms), 0.0), results

        both = jax.jit(jax.grad(their_loss, wrt, has_aux=True) if wrt else their_loss)
        quickly = {"xla_backend_optimization_level": 0}
        gradients, results = both.lower(*inputs).compile(quickly)(*inputs)
        self.expected += [(name, f"result {at}", stored(x)) for at, x in enumerate(results)]
        self.expected += [(name, f"gradient {at}", stored(gradients[wrt.index(at)])) for at in wrt]

    def run(self, folder):
        module = Module()
        self.main.returns(self.results)
        module.add(self.main)
        (folder / "cases.mlir").write_text(str(module))
        save_file(self.inputs, folder / "in.safetensors")
        files = ["cases.mlir", "-i", "in.safetensors", "-o", "out.safetensors"]
        run_compiler(["run", *files, "--entry=main", f"--target={TARGET}"], cwd=folder)
        results = load_file(folder / "out.safetensors")
        return [results[f"result{place}"] for place in range(len(results))]


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    cases = Cases()
    for name, (function, *inputs) in CASES.items():
        cases.add(name, function, inputs)
    results = cases.run(tmp_path_factory.mktemp("primitives"))
    return list(zip(cases.expected, results, strict=True)), cases.primitives


@pytest.mark.parametrize("case", CASES)
def test_results_and_gradients_are_jaxs(compared, case):
    pairs = [(what, wanted, actual) for (name, what, wanted), actual in compared[0] if name == case]
    assert pairs
    for what, wanted, actual in pairs:
        assert actual.shape == wanted.shape, what
        if wanted.dtype == np.float32:
            np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=2e-5, err_msg=what)
        else:
            np.testing.assert_array_equal(actual, wanted, err_msg=what)


@pytest.fixture(scope="module")
def draws(tmp_path_factory):
    def draw(seed):
        key = jax.random.wrap_key_data(jax.random.key_data(jax.random.key(seed)))
        first, second, third = jax.random.split(jax.random.clone(key), 3)
        rows = jax.vmap(lambda key: jax.random.uniform(key, (5000,)))(jax.random.split(third, 4))
        return [
            rows,
            jax.random.normal(first, (20000,)),
            jax.random.bernoulli(jax.random.fold_in(first, seed), 0.3, (20000,)),
            jax.random.randint(second, (20000,), 2, 7),
            jax.random.uniform(second, (20000,), jnp.bfloat16),
        ]

    cases, f = Cases(), Function("draw", public=False)
    f.returns(cases.translate(draw, [np.int32(0)], f))
    for seed in (1, 2):
        cases.results += cases.main.call(f, [cases.argument(np.array(seed, np.int32))])
    return cases.run(tmp_path_factory.mktemp("draws")), cases.primitives


def test_keys_that_vary_give_jaxs_distributions(draws):
    rows, normal, mask, whole, narrow, *again = draws[0]
    for uniform in (rows, narrow):
        assert 0 <= uniform.min() and uniform.max() < 1
        assert np.quantile(uniform, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.02)
    assert np.quantile(normal, [0.0228, 0.5, 0.8413]) == pytest.approx([-2, 0, 1], abs=0.06)
    assert mask.mean() == pytest.approx(0.3, abs=0.02)
    assert np.bincount(whole) / whole.size == pytest.approx([0, 0] + [0.2] * 5, abs=0.02)
    streams = [*rows, normal[:5000], mask[:5000], *again[0], again[1][:5000]]
    assert np.abs(np.corrcoef(streams) - np.eye(len(streams))).max() < 0.06


def test_each_primitive_of_the_table_has_been_compared(compared, draws):
    table = {*RULES, *REGIONS, *complex_ops._RULES}
    assert table - compared[1] - draws[1] - UNREACHED == set()


def refusal(middle):
    with pytest.raises(ncc.Error) as error:
        Import(lambda table, tokens: middle(table[tokens]), floats(8, 8), (2, 4), None)
    return str(error.value)


def test_unknown_primitives_are_listed_together_with_their_lines():
    def middle(x):
        lax.digamma(x)
        y = lax.lgamma(x)
        return jax.checkpoint(lax.bessel_i0e)(y) + lax.lgamma(x + 1)

    line = middle.__code__.co_firstlineno
    assert refusal(middle).splitlines()[1:] == [
        f"  {__file__}:{line + 2}: lgamma",
        f"  {__file__}:{line + 3}: bessel_i0e",
    ]


def test_a_backward_that_is_not_linear_is_refused_by_name():
    @jax.custom_vjp
    def clip_gradient(x):
        return x

    clip_gradient.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -1, 1),))
    assert "clip_gradient: its backward is not linear" in refusal(clip_gradient)


@pytest.mark.parametrize(
    ("middle", "cause"),
    [
        (lambda x: lax.while_loop(lambda x: x.sum() > 1, jnp.sin, x), "while: its steps must be"),
        (lambda x: x.at[x.argmax(0) % 2].max(1.0), "scatter-max: it can add or overwrite"),
        (lambda x: x.astype(jnp.float8_e4m3fn).astype("f"), "no tensors of float8_e4m3fn"),
        (lambda x: x if x.sum() > 0 else -x, "test_jax_primitives.py:"),
    ],
)
def test_what_cannot_be_imported_is_named(middle, cause):
    assert cause in refusal(middle)


def test_64_bit_integers_are_refused_where_they_may_not_fit():
    with jax.enable_x64(True):
        assert "64-bit result" in refusal(lambda x: x * (x.argmax(-1, keepdims=True) * 1000003 % 7))
        text = Import(lambda w, t: w[t.astype("int64") * 2], np.ones((8, 8)), (2, 4), None).text
    assert "tensor<2x4x8xf32>" in text
