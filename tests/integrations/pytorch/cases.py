"""The calls that each op is swept over. A row makes them from `t`, a `Tensors`.

Rows need not mind dtypes: a call that eager refuses must be refused by the back end too.
"""

import math

import torch

from tests.integrations.pytorch.sweep import call
from tunewright.integrations.pytorch.ops.table import overloads

aten = torch.ops.aten
CASES = {}


def cases(names):
    def register(row):
        CASES.update(dict.fromkeys(overloads(names), row))

    return register


def slopes(names):
    """Only floats have gradients."""
    return lambda row: cases(names)(lambda t: row(t) if t.dtype.is_floating_point else [])


def not_for_bool(names):
    """Eager takes some such calls that PyTorch cannot capture."""
    return lambda row: cases(names)(lambda t: [] if t.dtype == torch.bool else row(t))


def each_shape(t):
    return [t(4, 9), t(), t(0, 3), t(2, 1, 3)]


def pairs(t):
    return [
        (t(4, 9), t(4, 9, n=1)),
        (t(3, 1, 5), t(4, 1, n=1)),
        (t(), t(n=1)),
        (t(0, 3), t(3, n=1)),
        (t(4, 9), t(9, n=1, dtype=torch.int32)),
        (t(4, 9), t(4, 9, n=1, dtype=torch.float16)),
        (t(4, 9), torch.tensor(0.1, dtype=torch.float64)),
        (torch.tensor(300), t(4, 9, n=1)),
    ]


def with_numbers(t):
    numbers = (3, -2.5, 0.1, True, 300, -3, math.inf)
    return [*((t(4, 9), number) for number in numbers), (t(), 2), (t(0, 3), 1.5)]


def triples(t):
    return [
        (t(4, 9), t(4, 9, n=1), t(4, 9, n=2)),
        (t(3, 1, 5), t(4, 1, n=1), t(n=2)),
        (t(), t(n=1), t(n=2)),
        (t(0, 3), t(3, n=1), t(1, n=2)),
        (t(4, 9), t(9, n=1, dtype=torch.int32), t(9, n=2, dtype=torch.float32)),
    ]


def calls(tuples, *rest, **options):
    return [call(*each, *rest, **options) for each in tuples]


def singles(t):
    return [(x,) for x in each_shape(t)]


def alike(t):
    return [(t(*x.shape, n=1), x) for x in each_shape(t)]


# Pointwise ops

cases(
    "abs acos acosh asin asinh atan atanh ceil cos cosh exp exp2 expm1 floor log log10 log1p log2"
    " sin sinh sqrt tan tanh trunc neg round sign sgn reciprocal rsqrt erf bitwise_not logical_not"
    " relu sigmoid silu isnan isinf isposinf isneginf"
    " celu elu hardsigmoid hardswish leaky_relu mish softplus frac"
    " nan_to_num log_sigmoid_forward alias detach clone lift_fresh_copy"
)(lambda t: calls(singles(t)))
cases(
    "atan2 fmax fmin hypot maximum minimum copysign.Tensor clamp_min.Tensor clamp_max.Tensor"
    " logical_and logical_or logical_xor bitwise_and.Tensor bitwise_or.Tensor bitwise_xor.Tensor"
    " remainder.Tensor fmod.Tensor eq.Tensor ne.Tensor lt.Tensor le.Tensor gt.Tensor ge.Tensor"
    " pow.Tensor_Tensor logaddexp xlogy.Tensor rsub.Tensor"
)(lambda t: calls(pairs(t)))
cases(
    "add.Scalar sub.Scalar rsub.Scalar mul.Scalar div.Scalar remainder.Scalar fmod.Scalar"
    " copysign.Scalar clamp_min clamp_max bitwise_and.Scalar bitwise_or.Scalar bitwise_xor.Scalar"
    " eq.Scalar ne.Scalar lt.Scalar le.Scalar gt.Scalar ge.Scalar fill.Scalar full_like"
    " xlogy.Scalar_Other"
)(lambda t: calls(with_numbers(t)))
not_for_bool("__lshift__.Tensor __rshift__.Tensor")(lambda t: calls(pairs(t)))
not_for_bool("__lshift__.Scalar __rshift__.Scalar")(
    lambda t: calls(singles(t), 3) + calls(singles(t), 70)
)
cases("mul.Tensor div.Tensor floor_divide")(lambda t: calls(pairs(t) + with_numbers(t)))
cases("pow.Scalar xlogy.Scalar_Self")(lambda t: [call(n, x) for x, n in with_numbers(t)])
cases("sigmoid_backward tanh_backward silu_backward mish_backward")(lambda t: calls(alike(t)))
cases("threshold_backward")(lambda t: calls(alike(t), 0) + calls(alike(t)[:1], 0.5))
cases("threshold")(lambda t: calls(singles(t), 1, 2))
cases("leaky_relu_backward")(lambda t: calls(alike(t), 0.25, False))
cases("softplus_backward")(lambda t: calls(alike(t), 2, 20))
cases("elu_backward")(lambda t: calls(alike(t), 1.5, 1, 1, False))
cases("gelu_backward")(lambda t: calls(alike(t)) + calls(alike(t), approximate="tanh"))
cases("hardtanh")(lambda t: [*calls(singles(t)), call(t(4, 9), 0, 6), call(t(4, 9), -0.5, 2.5)])
cases("addcmul addcdiv")(lambda t: calls(triples(t)) + calls(triples(t)[:1], value=-2))
cases("lerp.Tensor")(lambda t: calls(triples(t)))
cases("lerp.Scalar")(lambda t: calls(pairs(t), 0.25) + calls(pairs(t)[:1], 0.75))
cases("where.self")(lambda t: [call(t.mask(*a.shape[-1:]), a, b) for a, b in pairs(t)])
cases("native_dropout_backward")(lambda t: [call(x, t.mask(*x.shape), 2.0) for x in each_shape(t)])
cases("glu")(lambda t: [call(t(4, 6)), call(t(4, 9), 0)])
cases("glu_backward")(lambda t: [call(t(4, 3), t(4, 6), 1)])


cases("prims::fma")(lambda t: [call(t(*x.shape, n=2), x, y) for x, y in alike(t)])
cases("_prelu_kernel")(lambda t: [call(x, t(*x.shape[-1:], n=1)) for x in each_shape(t)])
cases("_prelu_kernel_backward")(
    lambda t: [call(*pair, t(*pair[0].shape, n=2)) for pair in alike(t)]
)

# Eager's vector and scalar loops disagree on the slope at NaN, and on GELU at infinity.
cases("hardsigmoid_backward hardswish_backward")(lambda t: calls(alike(t.tame)))
cases("hardtanh_backward")(lambda t: calls(alike(t.tame), -1, 2))
cases("gelu")(lambda t: calls(singles(t.bounded)) + calls(singles(t), approximate="tanh"))


def _lists(t, n=0):
    return [t(4, 9, n=n), t(n=n), t(0, 3, n=n)]


def for_each(names, *operands):
    """A letter stands for a list of tensors, a 0-d tensor, a number or a list of numbers."""

    def row(t):
        kinds = {"T": t(n=1), "n": 3, "N": [2, 0.5, 1]}
        return [
            call(*(kinds[kind] if kind in kinds else _lists(t, n) for n, kind in enumerate(each)))
            for each in operands
        ]

    cases(" ".join(f"_foreach_{name}" for name in names.split()))(row)


for_each("abs neg reciprocal sign sqrt", "L")
for_each("norm.Scalar", "L", "Ln")
for_each("add.List sub.List mul.List div.List maximum.List minimum.List", "LL")
for_each("add.Scalar sub.Scalar mul.Scalar div.Scalar pow.Scalar", "Ln")
for_each("clamp_min.Scalar clamp_max.Scalar", "Ln")
for_each("add.ScalarList sub.ScalarList mul.ScalarList div.ScalarList", "LN")
for_each("add.Tensor mul.Tensor div.Tensor", "LT")
for_each("addcmul.Scalar addcdiv.Scalar", "LLL", "LLLn")
for_each("addcmul.ScalarList addcdiv.ScalarList", "LLLN")
for_each("lerp.List", "LLL")
for_each("lerp.Scalar", "LLn")
for_each("pow.ScalarAndTensor", "nL")


@cases("log_sigmoid_backward")
def _(t):
    return [call(grad, x, (-x.double().abs()).exp().to(x.dtype)) for grad, x in alike(t)]


@cases("add.Tensor sub.Tensor")
def _(t):
    scaled = [call(t(4, 9), t(9, n=1), alpha=alpha) for alpha in (2, -0.5)]
    return calls(pairs(t) + with_numbers(t)) + scaled


def _rounded(operands):
    modes = ("floor", "trunc", None)
    return [call(*pair, rounding_mode=mode) for mode in modes for pair in operands]


cases("div.Tensor_mode")(lambda t: _rounded(pairs(t)))
cases("div.Scalar_mode")(lambda t: _rounded(with_numbers(t)))


@cases("pow.Tensor_Scalar")
def _(t):
    exponents = (0, 1, 2, 3, -1, -2, 0.5, -0.5, 1.5, 2.0)
    return [*(call(t(4, 9), n) for n in exponents), call(t(), 2), call(t(0, 3), 2)]


@cases("clamp")
def _(t):
    bounds = ((None, 2), (1, None), (2, 1), (-0.5, 1.5), (math.nan, 1), (0, 300))
    return calls(singles(t), 0, 2) + [call(t(4, 9), *each) for each in bounds]


@cases("clamp.Tensor")
def _(t):
    return [*calls(triples(t)), call(t(4, 9), None, t(9, n=1)), call(t(4, 9), t(9, n=1))]


@cases("masked_fill.Scalar")
def _(t):
    return [call(x, t.mask(*x.shape[-1:]), number) for x, number in with_numbers(t)]


@cases("masked_fill.Tensor")
def _(t):
    return [call(x, t.mask(*x.shape[-1:]), t(n=1)) for x in each_shape(t)]


# Making tensors


def sizes():
    return [([2, 3],), ([],), ([0, 2],)]


cases("zeros ones empty.memory_format")(lambda t: calls(sizes(), dtype=t.dtype))
cases("zeros_like ones_like empty_like zero")(lambda t: calls(singles(t)))
cases("new_zeros new_ones new_empty")(lambda t: [call(t(2), *size) for size in sizes()])
cases("full")(lambda t: [call(x.shape, n, dtype=t.dtype) for x, n in with_numbers(t)])
cases("new_full")(lambda t: [call(t(2), x.shape, n) for x, n in with_numbers(t)])
cases("fill.Tensor")(lambda t: [call(x, t(n=1)) for x in each_shape(t)])
cases("scalar_tensor prims::scalar_tensor")(
    lambda t: [call(n, dtype=t.dtype) for _, n in with_numbers(t)]
)
cases("arange eye")(lambda t: calls([(5,), (0,), (1,)], dtype=t.dtype))
cases("eye.m")(lambda t: calls([(2, 3), (0, 2)], dtype=t.dtype))
cases("arange.start")(lambda t: calls([(2, 7), (3, 3), (1.0, 4.0)], dtype=t.dtype))


@cases("arange.start_step")
def _(t):
    fractions = [(0, 1, 0.125), (0.5, 9, 2.5)] if t.dtype.is_floating_point else []
    return calls([(1, 12, 3), (9, 0, -2), (2, 2, 1), *fractions], dtype=t.dtype)


@cases("triu tril")
def _(t):
    return [call(t(4, 9)), call(t(2, 4, 3), 1), call(t(4, 9), -2), call(t(0, 3)), call(t(3, 0), 9)]


# Moving elements


def _any_dim(t):
    return [(t(4, 9), 0), (t(3, 4, 5), -1), (t(3, 4, 5), 1), (t(), 0), (t(0, 3), 0), (t(0, 3), 1)]


cases("t")(lambda t: [call(t(4, 9)), call(t(3)), call(t()), call(t(0, 3))])
cases("transpose.int")(lambda t: calls(_any_dim(t), -1))
cases("unsqueeze unbind.int")(lambda t: calls(_any_dim(t)))
cases("squeeze")(lambda t: calls(singles(t)))
cases("squeeze.dim")(lambda t: [*calls(_any_dim(t)), call(t(2, 1, 3), -2)])
cases("squeeze.dims flip")(lambda t: calls(_dims(t)))
cases("select.int")(lambda t: calls(_any_dim(t), 2) + calls(_any_dim(t)[:2], -1))
cases("split.Tensor unsafe_split.Tensor")(lambda t: [call(x, 2, d) for x, d in _any_dim(t)])
cases("copy copy_")(lambda t: [call(a, b) for a, b in pairs(t) if a.ndim >= b.ndim])
cases("roll")(lambda t: [call(t(4, 9), [2], [1]), call(t(4, 9), [-5]), call(t(0, 3), [1], [0])])


cases("pixel_shuffle pixel_unshuffle")(lambda t: [call(t(2, 4, 2, 6), 2), call(t(4, 2, 2), 1)])


def _dims(t):
    return [
        (t(4, 9), [1]),
        (t(2, 1, 3), [-2, 0]),
        (t(4, 9), []),
        (t(), [0]),
        (t(0, 3), [0]),
        (t(0, 3), [1]),
    ]


@cases("_to_copy")
def _(t):
    others = (torch.float32, torch.bfloat16, torch.float16, torch.bool)
    whole = call(t.tame(4, 9), dtype=torch.int32)
    last = call(t(2, 3, 4, 5), memory_format=torch.channels_last)
    return [*calls(singles(t)), *(call(t(4, 9), dtype=each) for each in others), whole, last]


@cases("view _unsafe_view")
def _(t):
    return calls([(t(4, 9), [2, 2, -1]), (t(), [1, 1]), (t(1), []), (t(0, 3), [3, 0, 2])])


@cases("expand")
def _(t):
    return calls([(t(2, 1, 3), [4, -1, 5, 3]), (t(), [3]), (t(), []), (t(1, 3), [0, 3])])


@cases("permute")
def _(t):
    return calls([(t(3, 4, 5), [2, 0, -2]), (t(), []), (t(0, 3), [1, 0])])


@cases("repeat")
def _(t):
    return calls([(t(2, 3), [2, 1, 3]), (t(), [3]), (t(), []), (t(0, 3), [2, 2]), (t(3), [0])])


_SLICES = ((1, 1, 8, 3), (0, -3, 2**63 - 1, 1), (-1, 5, 2, 1), (1, -20, 20, 2), (0, 0, 4, 1))


def _part(t, dim, *bounds):
    return t(*aten.slice(t(4, 9), dim, *bounds).shape, n=1)


cases("slice.Tensor")(lambda t: [*(call(t(4, 9), *s) for s in _SLICES), call(t(0, 3), 1, None, 2)])
cases("slice_scatter")(lambda t: [call(t(4, 9), _part(t, *s), *s) for s in _SLICES])
cases("slice_backward")(lambda t: [call(_part(t, *s), [4, 9], *s) for s in _SLICES])
_SELECTIONS = (((4,), (4, 9), 1, 2), ((9,), (4, 9), -2, -1), ((), (3,), 0, 1), ((0,), (0, 3), 1, 1))
cases("select_scatter")(lambda t: [call(t(*w), t(*p, n=1), *at) for p, w, *at in _SELECTIONS])
cases("select_backward")(lambda t: [call(t(*p), w, *at) for p, w, *at in _SELECTIONS])


@cases("split_with_sizes")
def _(t):
    return [call(t(4, 9), [2, 0, 7], -1), call(t(4, 9), [4]), call(t(0, 3), [1, 2], 1)]


_DIAGONALS = (((4, 9), 0, 0, 1), ((3, 4, 5), 1, -1, 0), ((4, 9), -2, 0, 1), ((0, 3), 12, 1, 0))


def _diagonals(t):
    return [(t(*s), t(*aten.diagonal(t(*s), *at).shape, n=1), *at) for s, *at in _DIAGONALS]


cases("diagonal")(lambda t: [call(t(*shape), *at) for shape, *at in _DIAGONALS])
cases("diagonal_scatter")(lambda t: calls(_diagonals(t)))
cases("diagonal_backward")(lambda t: [call(part, x.shape, *at) for x, part, *at in _diagonals(t)])
cases("prims::convert_element_type")(lambda t: calls(singles(t), torch.float32))


@cases("cat")
def _(t):
    return [
        call([t(4, 9), t(2, 9)]),
        call([t(4, 9), t(4, 2, dtype=torch.float16), t(4, 0)], -1),
        call([t(0), t(2, 1, 3)], -2),
        call([t(0), t(0)], 1),
        call([t(0, 3), t(0, 3)], 1),
        call([t(4, 9)]),
    ]


@cases("stack")
def _(t):
    return [call([x, t(*x.shape, n=1)], -1) for x in each_shape(t)] + [call([t(3), t.mask(3)])]


@cases("reflection_pad1d replication_pad1d")
def _(t):
    return calls(
        [(t(4, 9), [2, 3]), (t(2, 1, 3), [-1, 1]), (t(0, 2, 3), [1, 1]), (t(2, 3), [3, 0])]
    )


@cases("reflection_pad2d replication_pad2d")
def _(t):
    return calls([(t(3, 4, 5), [2, 0, 1, 3]), (t(2, 3, 4, 5), [1, -1, 0, 1])])


@cases("constant_pad_nd")
def _(t):
    pads = ([1, 2], [0, 1, 2, 0], [-2, 1, 1, -1], [-9, 2], [0, 0])
    return [*(call(t(4, 9), pad, 2) for pad in pads), call(t(0, 3), [1, 1, 1, 0]), call(t(), [])]


# Indexing


@cases("embedding")
def _(t):
    indices = (t.index(4, 2, 3), t.index(4), t.index(4, 0), t.index(4, 5, dtype=torch.int32))
    return [*(call(t(4, 9), index) for index in indices), call(t(4, 9), indices[0], 1)]


@cases("embedding_dense_backward")
def _(t):
    shapes = (((2, 3), -1), ((2, 3), 3), ((), -1), ((0,), -1))
    return [call(t(*shape, 5), t.index(4, *shape), 4, pad, False) for shape, pad in shapes]


def _slices(t):
    return [
        call(t(4, 9), 0, t.index(4, 3)),
        call(t(3, 4, 5), -2, t.index(4, 2, dtype=torch.int32)),
        call(t(4, 9), 1, t.index(9, 0)),
        call(t(0, 3), 1, t.index(3, 2)),
        call(t(4, 9), 1, t.index(9)),
        call(t(), 0, t.index(1, 1)),
    ]


cases("index_select")(_slices)


@cases("index_copy index_add")
def _(t):
    return [call(*args, t(*aten.index_select(*args).shape, n=1)) for args, _ in _slices(t)]


def _places(t):
    return [
        (t(4, 9), 1, t.index(9, 3, 2)),
        (t(3, 4, 5), -3, t.index(3, 3, 1, 1)),
        (t(4, 9), 0, t.index(4, 0, 2)),
        (t(), 0, t.index(1)),
        (t(5), 0, t.index(5)),
    ]


cases("gather")(lambda t: calls(_places(t)))
cases("scatter.value")(lambda t: calls(_places(t), 2) + calls(_places(t)[:1], -1.5))
cases("scatter.src")(lambda t: [call(x, d, i, t(*x.shape, n=1)) for x, d, i in _places(t)])


@cases("scatter_add")
def _(t):
    repeating = (t(4, 9), 1, t.index(2, 4, 9))
    return [call(x, d, i, t(*x.shape, n=1)) for x, d, i in (*_places(t), repeating)]


def _subscripts(t):
    return [
        (t(4, 9), [t.index(4, 3) - 4]),
        (t(3, 4, 5), [None, t.index(4, 2, 1), t.index(5, 3)]),
        (t(3, 4, 5), [t.index(3, 2), None, t.index(5, 2, dtype=torch.int32)]),
        (t(4, 9), [t.index(4), t.index(9)]),
        (t(4, 9), [None, t.index(9, 0)]),
        (t(0, 3), [None, t.index(3, 2)]),
    ]


cases("index.Tensor _unsafe_index.Tensor")(lambda t: calls(_subscripts(t)))


@cases("index_put _unsafe_index_put")
def _(t):
    whole = [(x, at, t(*aten.index(x, at).shape, n=1)) for x, at in _subscripts(t)]
    repeating = call(t(4, 9), [t.index(2, 5)], t(9, n=1), True)
    masks = [(t(3, 4, 5), at) for at in ([t.mask(3, 4, 5)], [None, t.mask(4)], [t.mask(3)])]
    filled = calls(_subscripts(t)[:2] + masks, t(n=1))
    return [*calls(whole), *calls(whole, True), *filled, repeating]


# Reductions

cases("sum prod mean max min any all aminmax count_nonzero")(lambda t: calls(singles(t)))
cases("amax amin any.dims all.dims logsumexp nansum")(lambda t: _kept_or_not(_dims(t)))
cases("count_nonzero.dim_IntList")(lambda t: calls(_dims(t)))
cases("prod.dim_int any.dim all.dim max.dim min.dim")(lambda t: _kept_or_not(_any_dim(t)))
cases("argmax argmin")(lambda t: _kept_or_not([*_any_dim(t), (t(4, 9), None)]))
cases("cumsum cumprod")(lambda t: [*calls(_any_dim(t)), call(t(4, 9), 1, dtype=torch.float64)])
cases("linalg_vector_norm")(lambda t: [call(t(4, 9), p, [1]) for p in (2, 1, 0, math.inf)])


def _kept_or_not(operands):
    return calls(operands) + calls(operands[1::2], True)


@cases("sum.dim_IntList mean.dim")
def _(t):
    others = [call(t.tame(4, 9), None, dtype=each) for each in (torch.float64, torch.bfloat16)]
    return _kept_or_not(_dims(t)) + others


@cases("var.correction std.correction var_mean.correction std_mean.correction")
def _(t):
    t = t.bounded  # Eager's running mean turns an infinity into NaN.
    corrected = [call(t(4, 9), [0], correction=n, keepdim=True) for n in (0, 0.5, 7)]
    return [*calls(_dims(t)), call(t(4, 9)), *corrected]


# Layers

_PRODUCTS = ((4, 9, 5), (1, 1, 1), (0, 3, 2), (2, 0, 3))


def _matrices(t, *batch):
    mixed = t(*batch, 2, 3), t(*batch, 3, 2, dtype=torch.float64)
    return [*((t(*batch, m, k), t(*batch, k, n, n=1)) for m, k, n in _PRODUCTS), mixed]


def _vectors(t):
    return [(t(m, k), t(k, n=1)) for m, k, _ in _PRODUCTS]


def _biased(t, operands):
    plain = [call(t(b.shape[-1] if b.ndim > 1 else len(a), n=2), a, b) for a, b in operands]
    scales = ((0, 1), (2, -3), (0.5, 0.25))
    return plain + [call(t(1, n=2), *operands[0], beta=b, alpha=a) for b, a in scales]


cases("mm")(lambda t: calls(_matrices(t)))
cases("bmm")(lambda t: calls(_matrices(t, 2)))
cases("mv")(lambda t: calls(_vectors(t)))
cases("dot")(lambda t: [call(t(n), t(n, n=1)) for n in (9, 1, 0)])
cases("addmm")(lambda t: _biased(t, _matrices(t)))
cases("baddbmm")(lambda t: _biased(t, _matrices(t, 2)))
cases("addmv")(lambda t: _biased(t, _vectors(t)))
cases("addr")(lambda t: [call(t(4, 9), t(4), t(9)), call(t(), t(0), t(3))])
not_for_bool("_softmax _log_softmax")(lambda t: calls(_any_dim(t), False))


@cases("_safe_softmax")
def _(t):
    hidden = torch.tensor([[-math.inf] * 3, [0, -math.inf, 1]]).to(t.dtype)
    return [*calls(_any_dim(t)), call(hidden, 1), call(t(4, 9), 1, torch.float32)]


@slopes("_softmax_backward_data _log_softmax_backward_data")
def _(t):
    return [call(x, t.tame(*x.shape, n=1), dim, t.dtype) for x, dim in _any_dim(t)]


def _norms(t):
    t = t.bounded
    return [
        (t(4, 9), [9], t(9, n=1), t(9, n=2)),
        (t(3, 4, 5), [4, 5], None, None),
        (t(9), [9], t(9, n=1), None),
        (t(4, 9), [9], t(9, n=1, dtype=torch.float32), t(9, n=2, dtype=torch.float32)),
        (t(0, 3), [3], None, t(3, n=2)),
    ]


def given(op, *args, **kwargs):
    """A list of the forward op's results, for the backward one. It is empty if eager refuses."""
    try:
        return [op(*args, **kwargs)]
    except RuntimeError:
        return []


cases("native_layer_norm")(lambda t: calls(_norms(t), 1e-5))


@cases("native_layer_norm_backward")
def _(t):
    return [
        call(t(*x.shape, n=3), x, shape, *made[1:], w, b, [True, w is not None, b is not None])
        for x, shape, w, b in _norms(t)
        for made in given(aten.native_layer_norm, x, shape, w, b, 1e-5)
    ]


def _batches(t):
    """As under autocast, halves have their weights and statistics in float32."""
    dtype = torch.promote_types(t.dtype, torch.float32)
    weight, bias, mean, spread = (t.tame(3, n=n, dtype=dtype) for n in range(4))
    statistics = mean, spread.abs() + 1
    return [
        (t.bounded(4, 3, 5), weight, bias, *statistics),
        (t.bounded(6, 3), None, None, *statistics),
    ]


cases("native_batch_norm _native_batch_norm_legit")(lambda t: calls(_batches(t), False, 0.1, 1e-5))
cases("_native_batch_norm_legit_no_training")(lambda t: calls(_batches(t), 0.1, 1e-5))
cases("_native_batch_norm_legit_functional")(lambda t: calls(_batches(t), True, 0.1, 1e-5))


def _groups(t):
    """Eager's kernel takes all its operands to be contiguous."""
    x, w = t.bounded(2, 4, 3).contiguous(), t.tame(4).contiguous()
    return [(x, w, w.flip(0), 2, 4, 3, 2), (t.tame(3, 4).contiguous(), None, None, 3, 4, 1, 1)]


cases("native_group_norm")(lambda t: calls(_groups(t), 1e-5))


@cases("_native_batch_norm_legit.no_stats")
def _(t):
    return calls([each[:3] for each in _batches(t)], True, 0.1, 1e-5)


@cases("native_batch_norm_backward")
def _(t):
    return [
        call(t.tame(*x.shape, n=5), x, w, None, None, *made[1:], True, 1e-5, [True] * 3)
        for x, w, b, *_ in _batches(t)[:1]
        for made in given(aten.native_batch_norm, x, w, b, None, None, True, 0.1, 1e-5)
    ]


@cases("native_group_norm_backward")
def _(t):
    return [
        call(t.tame(*x.shape, n=1).contiguous(), x, *made[1:], w, *sizes, [True, has, has])
        for x, w, b, *sizes in _groups(t)
        for has in [w is not None]
        for made in given(aten.native_group_norm, x, w, b, *sizes, 1e-5)
    ]


def _attentions(t):
    def heads(count, length, n):  # PyTorch's kernel needs each row to be dense.
        x = t.tame(2, length, count, 4, n=n).contiguous().transpose(1, 2)
        return x if t.style == "strided" else x.contiguous()

    q, k, v = heads(4, 3, 0), heads(4, 5, 1), heads(4, 5, 2)
    hides = torch.where(t.mask(2, 1, 3, 5) & torch.tensor([[True], [False], [True]]), 0, -math.inf)
    return [
        ((q, k, v), False, {}),
        ((q, k, v), True, {"scale": 0.25}),
        ((q, k, v), False, {"attn_mask": hides.to(t.dtype)}),
        ((q, k, v), True, {"attn_mask": t.tame(3, 5)}),
        ((q, heads(2, 5, 1), heads(2, 5, 2)), True, {}),
        ((q, heads(2, 5, 1), heads(2, 5, 2)), False, {"attn_mask": t.tame(2, 4, 3, 5)}),
    ]


@cases("_scaled_dot_product_flash_attention_for_cpu")
def _(t):
    return [call(*qkv, 0.0, is_causal, **options) for qkv, is_causal, options in _attentions(t)]


@cases("_scaled_dot_product_flash_attention_for_cpu_backward")
def _(t):
    forward = aten._scaled_dot_product_flash_attention_for_cpu
    return [
        call(t.tame(2, 4, 3, 4, n=3), *qkv, *made, 0.0, is_causal, **options)
        for qkv, is_causal, options in _attentions(t)
        for made in given(forward, *qkv, 0.0, is_causal, **options)
    ]


def _losses(t):
    return [
        (t(6, 4), t.index(4, 6), None, 1, -100),
        (t(6, 4), t.index(4, 6), t.tame(4, n=1), 0, 2),
        (t(6, 4), t.index(4, 6), t.tame(4, n=1), 1, 3),
        (t(6, 4), t.index(4, 6) - 1, None, 2, -1),
        (t(2, 4), t.index(1, 2), None, 1, 0),
        (t(0, 4), t.index(4, 0), None, 1, -100),
        (t(4), t.index(4), t.tame(4, n=1), 0, -100),
        (t(4), t.index(4), None, 1, -100),
    ]


def _image_losses(t):
    x, target = t(2, 4, 3, 2).contiguous(), t.index(4, 2, 3, 2)
    return [(x, target, None, 1, -100), (x, target, t.tame(4, n=1), 0, 2), (x, target, None, 2, 1)]


def _backward_of(forward, losses):
    return lambda t: [
        call(t.tame(*loss.shape, n=2), *operands, total)
        for operands in losses(t)
        for loss, total in given(forward, *operands)
    ]


cases("nll_loss_forward")(lambda t: calls(_losses(t)))
cases("nll_loss2d_forward")(lambda t: calls(_image_losses(t)))
cases("nll_loss_backward")(_backward_of(aten.nll_loss_forward, _losses))
cases("nll_loss2d_backward")(_backward_of(aten.nll_loss2d_forward, _image_losses))


def _mean_or_sum(pair):
    """PyTorch cannot capture the slope of an empty mean."""
    return 1 if pair[0].numel() else 2


cases("mse_loss huber_loss")(lambda t: calls(alike(t)) + calls(alike(t)[:1], 0))
cases("smooth_l1_loss")(lambda t: calls(alike(t)) + [call(*alike(t)[0], 2, n) for n in (0, 2.5)])
slopes("mse_loss_backward")(
    lambda t: [call(t(n=2), *pair, _mean_or_sum(pair)) for pair in alike(t)]
)


@slopes("huber_loss_backward smooth_l1_loss_backward")
def _(t):
    return [call(t(n=2), *pair, _mean_or_sum(pair), 0.5) for pair in alike(t.tame)]


@cases("binary_cross_entropy_with_logits")
def _(t):
    return [call(t.tame(*x.shape), t.mask(*x.shape).to(t.dtype)) for x in each_shape(t)]
