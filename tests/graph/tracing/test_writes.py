"""A write through any view shows in every alias, as in NumPy."""

import random

import numpy as np
import pytest

from tunewright.graph.nodes import topological_order
from tunewright.graph.tracing import Unsupported

BASE = (np.arange(48.0).reshape(2, 4, 6) % 11).copy()
LAYOUTS = [BASE, np.asfortranarray(BASE), BASE[::-1, :, ::-1], np.tile(BASE, 2)[..., ::2]]


def program(lines):
    scope = {"np": np}
    exec("\n    ".join(["def f(x, y, n):", *lines]), scope)
    return scope["f"]


@pytest.mark.parametrize(
    "body",
    [
        "x[1:] = x[:-1]; x[..., 1:] += x[..., :-1]; x[0, 0] = x[0, 0, ::-1]",
        "np.add(x[0], 1, out=x[1, ::-1]); np.sum(x, 0, out=y); y[:, :4] += y[:, :4].T",
        "x[0].fill(n); y.T[1].fill(x[1, 1, 1]); np.copyto(x[1], y, where=y > 3); np.copyto(y, 2)",
        "np.fill_diagonal(y, n); np.fill_diagonal(x[1].T, [1, 2, 3])",
        "np.fill_diagonal(x[0], y[0, :4])",
        "x[0, 0, :3] = [y[0, 0], 2, n]; x[1, :2] = (y[0], y[1] * 2)",
        "y[0] = range(6); y[1, :2] = 3, 4",
        "a, b = y[0], y[1]; y[0], y[1] = b, a; x[0, 0, 0], x[0, 0, 1] = x[0, 0, 1], x[0, 0, 0]",
        "z = np.zeros((3, 6)); z[1] = y[0]; z.reshape(2, 9)[:, 4:7] += n; return z, z[1]",
        "z = np.empty_like(y); z[1:] = y[:-1]; z[0] = 0; return z",
        "z = np.array([1.0, 2.0, 3.0]); w = z[1:]; z[1] = y[0, 1]; z += y[1, :3]; return z, w",
        "z = np.arange(6); z[2:] = y[0, 2:]; z[0] = n; z[1] = y.argmax(); return z",
        "z = np.zeros(4, np.int8); z[0] = y.argmax(); z[1] = n; z[2] = n / 2; return z",
        "z = y * (1 + 2j); z.real[1] = 5; z.T.imag[1:] += y.T[1:]; return z, z.imag",
        "z = y.T * 1; z.reshape(-1).sum(); z[0] = 1; return z",
        "y[1, :4] = y[:, 1]; y[0, ::2] = y[1, :3]; m = y > 2; m[m] = False; return m",
        "z = np.zeros(2, np.int32); z[0] = (y > 2).sum(); return z",
        "x[5:] = 1; x[0, None, ..., 1] = y[None, None, :, 0]; y[...] = y",
    ],
)
@pytest.mark.parametrize("x", LAYOUTS[:3])
def test_writes(check, body, x):
    assert check(program(body.split("; ")), x, BASE[0] * 2 - 3, 2)


@pytest.mark.parametrize(
    "body",
    [
        "np.broadcast_to(y, (2, 4, 6))[0] = 1",
        "np.broadcast_to(y, y.shape)[1:][0] += 1",
        "np.diagonal(y)[0] = 1",
        "np.lib.stride_tricks.sliding_window_view(y, 2, 0)[0] = 1",
        "y[0] = x[0]",
        "y[0, 0] = [1, 2]",
        "y[0, :2] = [y[0, 0], y[0]]",
        "y.sum()[...] = 1",
        "np.copyto(y.astype(int), y)",
        "y.astype(np.uint8)[0] = -n",
    ],
)
def test_what_numpy_rejects(check, body):
    assert not check(program([body]), BASE, BASE[0] + 0, 2)


@pytest.mark.parametrize(
    "body", ["x[0] = 1", "x[:] = x", "x[9:] = 1", "x.T[n] += 1", "x[x > 1] = 0"]
)
def test_a_read_only_argument_raises(traced, body):
    with pytest.raises(ValueError, match="read-only"):
        traced(program([body]), np.frombuffer(bytes(384)).reshape(BASE.shape), None, 2)


@pytest.mark.parametrize(
    "body", ["x[1:, 1:3] += y[0]", "x.T[1:][::2, None][1, :, ::-1] *= 2", "x[0][1][2:] = 1"]
)
def test_a_write_is_one_update(traced, body):
    ((_, node),) = traced(program([body]), BASE.copy(), BASE[0], 2).trace.updates
    assert node.op == "update"
    assert [each.op for each in topological_order([node])].count("update") == 1


@pytest.mark.parametrize(
    "body",
    [
        "y[0, ::2] = y[0, :3]",
        "np.copyto(y[0, 2:5], y[0, ::2])",
        "y[0, :4] = y[:, 1]",
        "y[0][[True] * 6] = y[0, ::-1]",
        "m = y > 2; m[m[::-1]] = False",
        "np.fill_diagonal(y, y[::-1, 0])",
    ],
)
def test_writes_that_depend_on_numpys_order_are_left_to_it(traced, body):
    with pytest.raises(Unsupported, match="element by element"):
        traced(program([body]), BASE, BASE[0].copy(), 2)


def test_a_loop_of_writes_makes_a_graph_of_its_length(traced):
    def function(x, steps):
        inner = x[1:-1]
        for _ in range(steps):
            inner += x[:-2] - x[2:]
            x[0] = inner[0]

    sizes = [
        len(topological_order([traced(function, np.ones(9), steps).trace.updates[0][1]]))
        for steps in (100, 200, 300)
    ]
    assert sizes[2] - sizes[1] == sizes[1] - sizes[0] <= 1200


VIEWS = [
    *("{a}.T", "{a}[::-1]", "{a}[..., 1:]", "{a}[0]", "{a}[None]", "{a}[..., ::2]", "{a}[:]"),
    *("{a}[n]", "{a}[..., n : n + 2]", "{a}[..., -2::-2]", "{a}[:, -1]", "{a}.swapaxes(0, -1)"),
    *(
        "{a}.reshape(-1)",
        "{a}.reshape(2, -1)",
        "{a}.reshape(-1, 3)",
        "{a}.ravel()",
        "{a}.squeeze()",
    ),
    *("{a} + {b}", "{a}.copy()", "np.zeros_like({a})", "{a}[[1, 0]]", "{a}[{a}.argmin() % 2]"),
]
WRITES = [
    *("{a} += {b}", "{a}[...] = {b}", "{a}[1:] = {a}[:-1]", "{a}[..., ::2] -= 3", "{a}[n] = n"),
    *("{a}[::-1] += {a}", "np.subtract({b}, 1, out={a})", "{a}[{a} > 4] -= 2", "{a}[0] += {b}[1]"),
    *("{a}[[0, 1, 0]] += 1", "np.add.at({a}, [0, 1, 0], 2)", "{a}.T[..., n] *= -1", "{a} += {a}.T"),
    *("{a}[..., [1, 0]] = {b}[..., :2]", "np.fill_diagonal({a}, 9)", "np.copyto({a}, {b}.max())"),
]


def random_lines(rng, x, y):
    """Statements that NumPy accepts, one after another."""
    lines, names, scope = [], ["x", "y"], {"np": np, "x": x.copy(), "y": y.copy(), "n": 1}
    while len(lines) < 9:
        is_view, name = rng.random() < 0.55, f"v{len(lines)}"
        line = f"{name} = {rng.choice(VIEWS)}" if is_view else rng.choice(WRITES)
        line = line.format(a=rng.choice(names[-3:]), b=rng.choice(names))
        try:
            exec(line, scope)
        except (ValueError, TypeError, IndexError):
            continue
        lines.append(line)
        names += [name] * is_view
    return [*lines, f"return {', '.join(rng.sample(names, 2))}"]


@pytest.mark.parametrize("batch", range(2))
def test_random_programs(check, batch):
    compared = 0
    for seed in range(200 * batch, 200 * batch + 200):
        rng = random.Random(seed)
        x, y = rng.choice(LAYOUTS), BASE[1].astype(rng.choice(["i2", "i8", "f4"]))
        lines = random_lines(rng, x, y)
        try:
            compared += check(program(lines), x, y, 1, may_refuse=True)
        except BaseException as error:
            error.add_note("\n".join([f"seed {seed}:", *lines]))
            raise
    assert compared > 160
