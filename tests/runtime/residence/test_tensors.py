"""Jit functions and kernels on PyTorch's CPU tensors. Three calls reach the warm path."""

import gc
import warnings

import numpy as np
import pytest

import tunewright as tw

torch = pytest.importorskip("torch")

DTYPES = (
    "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64"
    " complex64 complex128"
)
CALLS = range(4)


@tw.jit
def affine(x, y):
    return x * 2 + y


@tw.kernel
def add(x, y, out):
    for i in tw.tiles(out.shape[0]):
        out[i] = x[i] + y[i]


def same(result, expected):
    assert type(result) is torch.Tensor
    torch.testing.assert_close(result, expected, rtol=0, atol=0)


def numbers(*shape):
    return torch.randint(-9, 9, shape).float()


@pytest.mark.parametrize("name", DTYPES.split())
def test_every_dtype_comes_back(name):
    pick = tw.jit(lambda mask, x, y: np.where(mask, x, y))
    dtype = getattr(torch, name)
    for _ in CALLS:
        mask, x, y = numbers(9) > 0, numbers(9).abs(), numbers(9).abs()
        same(pick(mask, x.to(dtype), y.to(dtype)), torch.where(mask, x, y).to(dtype))


@pytest.mark.parametrize(
    "view",
    [
        lambda t: t.T,
        lambda t: t[1:, ::2],
        lambda t: t[:1].expand(5, 6),
        lambda t: t[2, 3],
        lambda t: t[:0],
        lambda t: torch.nn.Parameter(t, requires_grad=False),
    ],
)
def test_layouts(view):
    for _ in CALLS:
        x = view(numbers(4, 6))
        same(affine(x, x), x * 3)


def test_a_warm_call_is_neither_traced_nor_planned(monkeypatch):
    function, x, out = tw.jit(lambda x: x + 1), numbers(8), torch.empty(8)
    for _ in CALLS:
        function(x), add(x, x, out)
    monkeypatch.setattr(function, "_miss", None)
    monkeypatch.setattr(add, "_miss", None)
    same(function(x * 2), x * 2 + 1)
    add(x, x * 2, out)
    same(out, x * 3)


def test_nested_arguments_keywords_and_numpy_arrays():
    @tw.jit
    def layer(weights, x, *, scale):
        y = x @ weights["w"] + weights["b"][0]
        return {"y": y * scale, "rest": (y.sum(), x, weights["b"][0], scale)}

    for scale in CALLS:
        w, b, x = numbers(3, 4), np.ones(4, np.float32), numbers(2, 3)
        result = layer({"w": w, "b": [b]}, x, scale=scale)
        same(result["y"], (x @ w + 1) * scale)
        same(result["rest"][0], (x @ w + 1).sum())
        assert result["rest"][1] is x
        assert result["rest"][2] is b
        assert result["rest"][3] == scale
        out = np.zeros(3, np.float32)
        add(x[0], out=out, y=x[1])
        np.testing.assert_array_equal(out, x.sum(0).numpy())
        same(affine(out, x[0]), x.sum(0) * 2 + x[0])
    assert type(affine(out, out)) is np.ndarray


def test_writes_land_in_place_and_autograd_sees_them():
    @tw.jit
    def step(x, change):
        x -= change

    x, change, out = torch.zeros(8), torch.ones(8), torch.zeros(8)
    for n in CALLS:
        before = x._version, out._version
        step(x, change)
        add(x, change, out)
        add(x, change, out=out)
        assert x._version > before[0]
        assert out._version > before[1] + 1
        same(out, torch.full((8,), -n * 1.0))
    assert change._version == 0
    loss = (torch.ones(8, requires_grad=True) * x).sum()
    step(x, change)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    x.resize_(1000)  # `Tensor.numpy` would have forbidden it.
    with torch.inference_mode():
        step(y := torch.zeros(8), change)
    same(y, -change)


def test_views_of_an_argument_are_pytorchs_own():
    views = tw.jit(lambda x: (x[1:].T, x[::-1], np.broadcast_to(x, (2, *x.shape))))
    parts = tw.jit(lambda z: z.imag)
    for _ in CALLS:
        x = numbers(4, 3)[1:]
        view, flipped, repeated = views(x)
        same(flipped, x.flip(0))
        same(repeated, x.expand(2, 3, 3))
        same(view, x[1:].T)
        view.zero_()
        assert x._version == 1
        assert not x[1:].any()
        z = torch.complex(numbers(5), numbers(5))[1:]
        same(parts(z), z.imag)
        assert parts(z).data_ptr() == z.imag.data_ptr()


def test_captured_tensors_are_read_and_written_where_they_are_now():
    weight, total = numbers(8), torch.zeros(8)

    @tw.jit
    def scaled(x):
        total[...] += 1
        return x * weight

    @tw.kernel
    def accumulate(x):
        for i in tw.tiles(x.shape[0]):
            total[i] += x[i] * weight[i]

    x, expected = numbers(8), torch.zeros(8)
    for n in range(8):
        if n == 4:
            weight.data = numbers(8)
            gc.collect()
        weight += 1
        for call, change in ((scaled, 1), (accumulate, x * weight)):
            before = total._version
            call(x)
            same(total, expected := expected + change)
            assert total._version > before
    same(scaled(x), x * weight)
    assert type(scaled(x.numpy())) is np.ndarray
    weight.requires_grad_()
    for call in (scaled, accumulate):
        with pytest.raises(tw.CompileError, match="weight requires grad"):
            call(x)


def test_a_modules_parameters_and_buffers_are_captured():
    class Layer(torch.nn.Linear):
        @tw.jit
        def forward(self, x):
            return x @ self.weight.T + self.bias

    layer, x = Layer(3, 4), numbers(2, 3)
    with torch.no_grad():
        for n in range(8):
            layer.weight.copy_(numbers(4, 3))
            if n % 4 == 0:
                layer.bias = torch.nn.Parameter(numbers(4))
            same(layer(x), x @ layer.weight.T + layer.bias)
    with pytest.raises(tw.CompileError, match=r"self\.weight requires grad"):
        layer(x)


@pytest.mark.filterwarnings("ignore")
def test_pytorchs_tracers_cannot_take_a_result_for_a_constant():
    from torch.fx.experimental.proxy_tensor import make_fx

    for trace in (lambda f, x: make_fx(f)(x), torch.jit.trace):
        with pytest.raises(tw.CompileError, match="being traced"):
            trace(lambda x: affine(x, x) + 1, numbers(8))


def test_a_gradient_is_never_dropped():
    x, out = numbers(8).requires_grad_(), torch.zeros(8)
    with torch.no_grad():
        for _ in CALLS:
            same(affine(x, x), x * 3)
            add(x, x, out)
    with pytest.raises(tw.CompileError, match=r"argument y requires grad.*custom_op"):
        affine(out, x)
    with pytest.raises(tw.CompileError, match=r"argument x of add requires grad.*custom_op"):
        add(x, x, out)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(tw.CompileError, match="tangent"):
        affine(torch.autograd.forward_ad.make_dual(out, out.clone()), out)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: torch.complex(t, t).conj().imag, "resolve_neg"),
        (lambda t: torch.complex(t, t).conj(), "resolve_conj"),
        (lambda t: t.to_sparse(), "sparse_coo"),
        (lambda t: t[None].to_sparse_csr(), "sparse_csr"),
        (lambda t: torch.quantize_per_tensor(t, 0.1, 0, torch.qint8), "qint8"),
        (lambda t: t.to(torch.float8_e5m2), "float8_e5m2"),
        (lambda t: t.to("meta"), "is on meta"),
        (lambda t: torch.nested.nested_tensor([t, t[1:]]), "without a copy"),
        (lambda t: torch._subclasses.FakeTensorMode().from_tensor(t), "FakeTensor"),
    ],
)
def test_a_tensor_that_is_more_than_its_memory_is_refused(change, words):
    x, out = numbers(8), torch.zeros(8)
    for _ in CALLS:
        affine(x, x), add(x, x, out)
    for call in (affine, lambda x, y: add(x, y, out)):
        with pytest.raises(tw.Error, match=f"argument y.*{words}"):
            call(x, change(x))


@pytest.mark.parametrize("size", [8, 1 << 16])
def test_a_fallback_runs_on_numpy_arrays_and_gives_tensors(size):
    @tw.jit
    def by_value(x, state):
        if x.sum() >= 0:
            state["count"] += 1
        return x + 1, x.max()

    x, count = numbers(size).abs(), torch.zeros(1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for n in CALLS:
            before = count._version
            result, most = by_value(x, {"count": count})
            same(result, x + 1)
            same(most, x.max())
            assert count.item() == n + 1
            assert count._version > before
    assert [each.category for each in caught] == [tw.FallbackWarning]
    assert x._version == 0


def test_a_wrong_call_raises_numpys_error():
    with pytest.raises(ValueError, match="could not be broadcast"):
        affine(numbers(3), numbers(4))


def test_plan_and_tune(empty_cache):
    x, out = numbers(64), torch.zeros(64)
    plan = affine.plan(x, x)
    assert len(plan.kernels) == 1
    assert not plan.fallbacks
    assert affine.tune(x, x, budget=0.1).selected
    assert add.tune(x, x, out, budget=0.1).selected
    assert not out.any()


def test_verify():
    pytest.importorskip("z3")
    x = numbers(64)
    assert tw.verify(affine, x, x).ok
    assert tw.verify(add, x, x, torch.zeros(64)).ok


@pytest.mark.parametrize("device", ["interpreter", "cuda"])
def test_another_device_copies_in_and_back(device):
    @tw.jit(device=device)
    def step(x):
        x += 1
        return x * 2

    x = torch.zeros(8)
    for n in range(1, 4):
        before = x._version
        same(step(x), torch.full((8,), n * 2.0))
        assert x._version > before


def test_a_megakernel_takes_tensors():
    x, out = numbers(8), torch.zeros(8)
    with tw.Megakernel([affine, add]) as mk:
        same(mk.submit(affine, x, x).result(timeout=30), x * 3)
        mk.submit(add, x, x, out).result(timeout=30)
    same(out, x * 2)


def test_torch_compile_breaks_the_graph_and_traces_nothing_of_ours():
    function, kernel, graphs = tw.jit(lambda x, y: (x[1:], x * y)), tw.kernel(add), []

    def backend(module, inputs):
        graphs.append([n.target for n in module.graph.nodes if n.op == "call_method"])
        return module

    def model(x):
        _, y = function(x.abs(), y=x)
        kernel(y, y, out := x.clone())
        return out.neg()

    compiled = torch.compile(model, backend=backend)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        for _ in CALLS:
            x = numbers(8)
            same(compiled(x), -2 * x.abs() * x)
    assert graphs == [["abs"], ["clone"], ["neg"]]
