"""What `torch.compile` promises beyond each op's values: memory, shapes, errors and threads."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.autograd import forward_ad
from torch.nn import functional
from torch.profiler import profile
from torch.testing import assert_close

import tunewright as tw
from tests.integrations.pytorch.compiling import DRAWS, compiled, leaving


def assert_as_eager(function, *inputs, left=(), **options):
    """Its results, their strides, and what becomes of its arguments."""
    ours, theirs = ([x.clone() for x in inputs] for _ in range(2))
    with leaving(*left):
        results = compiled(function, **options)(*ours)
    assert_close(results, function(*theirs), check_stride=True)
    assert_close(ours, theirs)


def test_writes_through_views_reach_the_arguments():
    def shuffle(a, b, counts):
        rounded, whole, old = counts.round(), torch.cat([a]), a.clone()
        a[1:, ::2] += b[:-1, 1::2]
        a.t()[0].mul_(2)
        b.copy_(old)
        b.diagonal()[1:] = 1
        counts.index_add_(0, torch.tensor([0, 0, 2]), counts[:3].clone())
        return rounded, whole, old, a.sum(0)

    assert_as_eager(shuffle, torch.randn(3, 4), torch.randn(3, 4), torch.arange(5))


def test_results_share_memory_as_in_eager():
    def several(x):
        y = x + 1
        return x[1], y, y.t(), y.clone(), x.clone(), x * 1

    x = torch.randn(3, 3)
    with leaving():
        results = compiled(several)(x)
    places = [each.untyped_storage().data_ptr() for each in (x, *results)]
    assert [places.index(place) for place in places] == [0, 0, 2, 2, 4, 5, 6]


def test_a_result_outlives_the_next_call():
    double = compiled(lambda x: x * 2)
    results = [double(torch.full((300, 300), float(n))) for n in range(5)]
    assert [float(each.max()) for each in results] == [0, 2, 4, 6, 8]


def test_arguments_that_overlap_see_each_others_writes():
    def bump(a, b):
        a.add_(1)
        return a[:3] * b[:3]

    ours, theirs = torch.arange(6.0), torch.arange(6.0)
    assert_close(compiled(bump)(ours[1:], ours[:4]), bump(theirs[1:], theirs[:4]))
    assert_close(ours, theirs)


def test_autograd_notices_a_write_to_what_it_saved():
    x = torch.ones(3)
    y = torch.ones(3, requires_grad=True) * x
    compiled(lambda x: x.add_(1))(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_results_have_eagers_strides():
    def several(image, column, matrix):
        turned = matrix.t() + 1
        return (
            image.relu(),
            image.contiguous() * 2,
            image.sum(1, keepdim=True),
            column.exp(),
            turned,
            turned.as_strided((2, 2), (1, 2), 1) * 2,
            matrix[:0] + 1,
            matrix[:, None].expand(3, 2, 4) - 1,
        )

    image = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    inputs = image, torch.randn(4, 1, 1), torch.randn(3, 4)
    assert_as_eager(several, *inputs, left=["aten.as_strided.default"])


def test_dropout_draws_as_eager_does_and_cuts_no_kernel():
    def function(x):
        parts = x.exp(), x.permute(2, 0, 1), x[:, ::2], x[0, 0, 0], x[:0]
        return [functional.dropout(part, rate) for rate in (0.3, 1, 0, 0.5) for part in parts]

    def seeded(run):
        torch.manual_seed(1)
        return run(x)

    x = torch.randn(3, 4, 5)
    with leaving(*DRAWS) as plans:
        assert_close(seeded(compiled(function, "interpreter")), seeded(function))
    assert len(plans[0].steps) == len(plans[0].fallbacks) + 1


@pytest.mark.parametrize("is_training", [True, False])
def test_batch_norm_in_float32_takes_halves_as_under_autocast(is_training):
    x, slope = torch.randn(2, 6, 3, 4).bfloat16()

    def outcome(wrap):
        norm, given = torch.nn.BatchNorm1d(3).train(is_training), x.clone().requires_grad_()
        y = wrap(norm)(given)
        return y, torch.autograd.grad(y, (given, *norm.parameters()), slope), norm.state_dict()

    with leaving():
        ours = outcome(compiled)
    assert_close(ours, outcome(lambda norm: norm))


def test_some_ops_make_a_transposed_sequence_contiguous():
    norm = torch.nn.BatchNorm1d(4).eval().requires_grad_(False)
    assert_as_eager(lambda x: (norm(x.mT), functional.logsigmoid(x.mT)), torch.randn(2, 3, 4))


def test_a_gradient_may_be_lazily_negated_or_zero():
    x, double = torch.ones((), requires_grad=True), compiled(lambda x: x * 2)
    with leaving():
        assert torch.autograd.grad(double(x), x, torch.tensor(3j).conj().imag) == (-6,)
        assert torch.autograd.grad(double(x).sgn(), x) == (0,)


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_a_tangent_is_not_lost():
    double, x = compiled(lambda x: x * 2), torch.ones(3)
    double(x)
    with forward_ad.dual_level():
        assert_close(forward_ad.unpack_dual(double(forward_ad.make_dual(x, x))).tangent, x * 2)


@pytest.mark.filterwarnings("ignore::tunewright.FallbackWarning")
def test_the_base_of_overlapping_arguments_may_change_its_size():
    bump, memory = compiled(lambda a, b: a.add_(1) + b), torch.zeros(9).numpy()
    for size in (6, 9):
        base = torch.from_numpy(memory[:size])
        bump(base[:4], base[2:6])
    assert memory.tolist() == [2] * 4 + [0] * 5


def test_long_scans_do_not_drift():
    assert_as_eager(lambda x: (x.cumsum(0), (1 + x / 1e5).cumprod(0)), torch.full((100_000,), 0.1))


@pytest.mark.slow
def test_a_chain_of_views_may_be_long():
    def consume(x):
        for _ in range(600):
            x = x[1:]
        return x * 2

    assert_as_eager(consume, torch.randn(605), left=["aten.slice.Tensor"])


def test_nothing_is_copied_at_the_boundary():
    def step(x, state):
        state.add_(x.t())
        return x.t() * 2

    x, state, run = torch.randn(64, 128)[:, ::2], torch.zeros(64, 64), compiled(step)
    run(x, state)
    with profile(profile_memory=True) as seen, leaving():
        run(x, state)
    assert [e.name for e in seen.events() if "copy" in e.name or e.cpu_memory_usage > 0] == []
    assert_close(state, 2 * x.t())


@pytest.mark.parametrize("dynamic", [True, None])
def test_one_capture_serves_many_sizes(dynamic):
    def function(x, scale):
        rows, columns = x.shape
        both = torch.cat([x, x[: rows // 2] * scale]) / columns + torch.arange(columns)
        return both.reshape(-1, 1).softmax(0).view(-1, columns)[1:] * both.shape[0]

    run = compiled(function, "interpreter", dynamic=dynamic)
    for number, (rows, columns) in enumerate([(4, 3), (6, 5), (9, 2), (8, 7), (9, 2)]):
        x = torch.randn(rows, columns, requires_grad=True)
        stance = "fail_on_recompile" if number > 1 else "default"
        with torch.compiler.set_stance(stance), leaving() as plans:
            ours, eager = run(x, number + 0.5), function(x, number + 0.5)
            slopes = [torch.autograd.grad(y.square().sum(), x) for y in (ours, eager)]
        assert_close(ours, eager)
        assert_close(*slopes, rtol=1e-4, atol=1e-4)
        assert [len(plan.steps) for plan in plans] == [1, 1]


@pytest.mark.parametrize("fullgraph", [False, True])
def test_shapes_and_numbers_may_depend_on_values(fullgraph):
    def function(x):
        places = (x > 0).nonzero()[:, 0]
        return x[places].exp().sum() + x * (x > 0).sum().item(), x[x < 0] * 2

    run = compiled(function, "interpreter", fullgraph=fullgraph)
    for x in (torch.randn(9), torch.randn(9), -torch.ones(9)):
        with tw.pytorch.plans() as plans:
            assert_close(run(x), function(x))
        assert any(plan.kernels for plan in plans)


def test_an_op_that_is_lacking_is_one_listed_step():
    def function(x):
        return torch.lgamma(x.exp() + 1) * 2

    with leaving("aten.lgamma.default") as plans:
        assert_close(compiled(function)(x := torch.randn(5)), function(x))
    (plan,) = plans
    assert [type(step).__name__ for step in plan.steps] == ["Plan", "Fallback", "Plan"]
    assert "runs in PyTorch: aten.lgamma.default: it has no lowering" in str(plan)
    assert "torch.lgamma(x.exp() + 1)" in str(plan.fallbacks[0])


def test_control_flow_and_complex_numbers_run_in_pytorch():
    def function(x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,))
        return (torch.fft.fft(y + 1) * 2j).abs() + 1

    run = compiled(function, "interpreter", fullgraph=True)
    for x in (torch.ones(4), -torch.ones(4)):
        assert_close(run(x), function(x))


@pytest.mark.filterwarnings("ignore:.*(quantize|[Ss]parse)")
def test_sparse_quantised_and_meta_tensors_run_in_pytorch():
    x = torch.randn(3, 3).relu()
    assert_close(compiled(lambda a, b: (a * 2) @ b + 1)(x.to_sparse(), x), 2 * x @ x + 1)
    assert_close(compiled(lambda a: (a + 1).to_sparse() * 2)(x), (x + 1).to_sparse() * 2)
    small = torch.quantize_per_tensor(x, 0.1, 0, torch.quint8)
    assert_close(compiled(lambda q: q.relu().dequantize() + 1)(small), small.dequantize() + 1)
    with tw.pytorch.plans() as plans:
        result = compiled(lambda a: (a @ a).sum(0))(x.to("meta"))
    assert (result.device.type, result.shape) == ("meta", (3,))
    assert "it takes a tensor on meta" in str(plans[0])


def test_a_sparse_gradient_is_left_to_pytorch():
    table, rows = torch.nn.Embedding(5, 3, sparse=True), torch.tensor([1, 1, 4])
    compiled(lambda rows: table(rows).sum() * 2)(rows).backward()
    assert table.weight.grad.to_dense()[:, 0].tolist() == [0, 4, 0, 0, 2]


TABLE = torch.randn(4, 3)
BAD_CALLS = {
    "embedding": (lambda i: functional.embedding(i, TABLE) + 1, [4, -1]),
    "a row that is dropped": (lambda i: functional.embedding(i, TABLE)[:1] + 1, [4]),
    "class": (lambda i: functional.cross_entropy(TABLE[:2], i), [3, -1]),
    "gather": (lambda i: TABLE[0].gather(0, i), [3, -1]),
    "index": (lambda i: TABLE[i] * 2, [4, -5]),
    "scatter": (lambda i: TABLE[0].scatter(0, i, 1.0), [3, -1]),
    "floor": (lambda i: 7 // i, [0]),
    "remainder": (lambda i: (i + 7) % i, [0]),
}


@pytest.mark.parametrize("name", BAD_CALLS)
def test_bad_values_raise_as_in_eager(name):
    function, values = BAD_CALLS[name]
    run, good = compiled(function), torch.tensor([1, 2])
    for value in values:
        with pytest.raises((IndexError, RuntimeError)) as expected:
            function(torch.tensor([1, value]))
        with pytest.raises(expected.type) as raised:
            run(torch.tensor([1, value]))
        assert str(raised.value) == str(expected.value)
        with leaving():
            assert_close(run(good), function(good))


def test_dtypes_that_eager_refuses_raise_its_error():
    with pytest.raises(RuntimeError, match="same dtype"):
        compiled(lambda a: a @ a.double())(torch.ones(2, 2))
    with pytest.raises(RuntimeError, match="without overflow"):
        compiled(lambda a: a.masked_fill(a > 0, -1e9))(torch.ones(2).half())


def test_a_failed_call_neither_writes_twice_nor_succeeds():
    def function(rows, calls):
        calls.add_(1)
        found = functional.embedding(rows + calls, TABLE)
        rows.zero_()
        return found

    run = compiled(function)
    for _ in range(3):
        calls = torch.zeros(2, dtype=torch.long)
        with pytest.raises(IndexError):
            run(torch.tensor([0, 9]), calls)
        assert calls.tolist() in ([0, 0], [1, 1])


def test_threads_call_at_once():
    def function(x):
        return (x @ x).softmax(-1).sort().values + 1

    run, inputs = compiled(function), [torch.randn(96, 96) for _ in range(4)]
    run(inputs[0])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, inputs * 50))
    assert_close(results, [function(x) for x in inputs] * 50, rtol=1e-4, atol=1e-4)


def test_an_unknown_option_is_named():
    run = torch.compile(lambda x: x + 1, backend="tunewright", options={"fast": True})
    with pytest.raises(Exception, match="tunewright has no option 'fast'"):
        run(torch.ones(2))


def test_all_else_works_without_pytorch():
    script = """
import sys
sys.modules["torch"] = None
import numpy as np, tunewright as tw
print(tw.jit(lambda x: x + 1, strict=True)(np.ones(2)), tw.devices()[0].name)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[2. 2.] cpu\n", done.stderr
