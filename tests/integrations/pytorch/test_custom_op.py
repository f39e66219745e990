import numpy as np
import pytest

import tunewright as tw

torch = pytest.importorskip("torch")
Tensor = torch.Tensor


@tw.kernel
def gate_forward(x, y, scale, out):
    for i in tw.tiles(x.shape[0]):
        out[i] = np.tanh(x[i] * scale) * y[i]


@tw.kernel
def gate_backward(x, y, scale, out, d_out, d_x, d_y):
    for i in tw.tiles(x.shape[0]):
        t = np.tanh(x[i] * scale)
        d_x[i] += d_out[i] * y[i] * (1 - t * t) * scale
        d_y[i] += d_out[i] * t


@tw.pytorch.custom_op("tests::gate", gate_forward, backward=gate_backward)
def gate(x: Tensor, y: Tensor, scale: float = 2.0) -> Tensor:
    return x.new_empty(x.shape)


@tw.jit
def top_forward(x, shift):
    return (x + shift).max(axis=1), (x + shift).argmax(axis=1)


@tw.jit
def top_backward(x, shift, most, where, d_most):
    return (np.arange(x.shape[1]) == where[:, None]) * d_most[:, None]


@tw.pytorch.custom_op("tests::top", top_forward, backward=top_backward)
def top(x: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape[0]), x.new_empty(x.shape[0], dtype=torch.int64)


def like(x: Tensor) -> Tensor:
    return torch.empty_like(x)


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def test_gradients_match_finite_differences():
    assert torch.autograd.gradcheck(gate, (leaf(5), leaf(5)))
    assert torch.autograd.gradcheck(torch.ops.tests.gate, (leaf(5), leaf(5), 0.5))
    assert torch.autograd.gradcheck(lambda x: top(x.T, torch.arange(4))[0], leaf(4, 3))


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_a_forward_derivative_is_refused_rather_than_zero():
    x, ones = torch.randn(5), torch.ones(5)
    with pytest.raises(tw.CompileError, match="tangent"):
        torch.func.jvp(lambda x: gate(x, ones), (x,), (ones,))


def test_a_backward_in_pytorch_can_be_differentiated_again():
    cube = tw.pytorch.custom_op(
        "tests::cube", tw.jit(lambda x: x * x * x), backward=lambda x, out, d: 3 * x * x * d
    )(like)
    assert torch.autograd.gradgradcheck(cube, leaf(4))


def test_pytorchs_own_checks_pass():
    checks = ("test_schema", "test_autograd_registration", "test_faketensor")
    torch.library.opcheck(gate, (leaf(5), leaf(5)), test_utils=checks)
    torch.library.opcheck(top, (leaf(4, 3).T, torch.arange(4)), test_utils=checks)


@pytest.mark.parametrize("backend", ["aot_eager", "tunewright"])
def test_one_compiled_graph_serves_every_size(backend):
    def model(x, y, run_gate=gate):
        return run_gate(top(x * 2, torch.arange(3))[0], y + 1).sum()

    def expected(x, y):
        return (torch.tanh((x * 2 + torch.arange(3)).amax(1) * 2) * (y + 1)).sum()

    torch.compiler.reset()
    compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for size in (5, 9):
            inputs = leaf(size, 3), leaf(size)
            ours, theirs = compiled(*inputs), expected(*inputs)
            torch.testing.assert_close(ours, theirs)
            gradients = (torch.autograd.grad(loss, inputs) for loss in (ours, theirs))
            torch.testing.assert_close(*gradients)


def test_a_result_never_aliases_an_input():
    x = torch.randn(3, 3)
    result = tw.pytorch.custom_op("tests::turn", tw.jit(lambda x: x.T))(like)(x)
    assert torch.equal(result, x.T)
    assert result.is_contiguous()
    assert result.data_ptr() != x.data_ptr()


def test_a_missing_backward_raises():
    double = tw.pytorch.custom_op("tests::double", tw.jit(lambda x: x * 2))(like)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        double(leaf(3)).sum().backward()
    (first,) = torch.autograd.grad(gate(x := leaf(3), x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        first.sum().backward()


def test_a_tangent_is_not_dropped():
    forward_ad, x = torch.autograd.forward_ad, torch.ones(3)
    with forward_ad.dual_level(), pytest.raises(tw.CompileError, match="tangent"):
        gate(forward_ad.make_dual(x, x.clone()), x)


def overwrite(x):
    x += 1
    return x * 2


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x[1:] * 2, r"gave torch.float32\[2\] on cpu where its op needs .*\[3\]"),
        (lambda x: x > 0, "gave torch.bool"),
        (lambda x: (x + 1, x + 2), "gave 2 results where its op needs 1"),
        (overwrite, "changed an input"),
    ],
)
def test_a_function_that_breaks_its_declaration(function, words):
    op = tw.pytorch.custom_op("tests::broken", tw.jit(function))(like)
    with pytest.raises(tw.CompileError, match=words):
        op(torch.ones(3))


def test_declarations_that_are_refused():
    def of_a_list(xs: list[Tensor]) -> Tensor: ...
    def by_keyword(x: Tensor, *, scale: float) -> Tensor: ...
    def to_a_number(x: Tensor) -> int: ...

    for declaration in (of_a_list, by_keyword, to_a_number):
        with pytest.raises(TypeError, match="tests::refused must be"):
            tw.pytorch.custom_op("tests::refused", gate_forward)(declaration)
    with pytest.raises(TypeError, match="a kernel or a jit function"):
        tw.pytorch.custom_op("tests::refused", np.exp)
