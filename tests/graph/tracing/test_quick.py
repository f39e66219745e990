import numpy as np
import pytest

from tunewright.graph.nodes import topological_order
from tunewright.graph.tracing import MAX_STEPS, Unsupported, recording, registry, trace


def stencil(u, v, dt):
    u[1:-1, ::2] += dt * (v[2:, ::2] - v[:-2, ::2]) / 3
    w = np.sqrt(-u.T * 2.5) + np.exp(v.T)
    w -= v.T
    return w[::-1], w[5:2], (u + v)[1:].reshape(-1), v[:], (u.T + 1)[-100:3, 1::3]


def outline(traced):
    order = topological_order([*traced.outputs, *(node for _, node in traced.updates)])
    return [
        (n.op, n.shape, n.dtype, n.attribute, n.location, [order.index(o) for o in n.operands])
        for n in order
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_short_roads_make_the_same_graph(monkeypatch, dtype):
    leaves = [np.ones((6, 8), dtype), np.ones((6, 8), dtype), 0.1]
    quick = outline(trace(stencil, leaves, None))
    monkeypatch.setattr(registry, "QUICK", {})
    assert quick == outline(trace(stencil, leaves, None))


def test_a_loop_over_elements_is_given_up_early():
    seen = iter(range(MAX_STEPS))

    def smooth(x):
        for i in range(1, len(x)):
            x[i] = 0.5 * x[i - 1] + x[i]

    def counting(self, count=1):
        self.steps += count
        next(seen)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recording.Recording, "count_steps", counting)
        with pytest.raises(Unsupported, match="single elements") as refusal:
            trace(smooth, [np.ones(100_000)], None)
    assert next(seen) < 3000
    assert not refusal.value.segmentable


def test_a_long_loop_may_set_a_few_elements_in_each_step():
    def diffuse(u):
        for _ in range(500):
            u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])
            u[0], u[-1] = u[1], u[-2]

    assert trace(diffuse, [np.ones(100)], None).updates


def test_a_loop_past_the_limit_is_foreseen_unless_it_may_end_early():
    def whole(u, count):
        for _ in range(count):
            u = u * 0.5 + 1
        return u

    def broken(u, count):
        for step in range(count):
            u = u * 0.5 + 1
            if step == 1000:
                break
        return u

    with pytest.raises(Unsupported, match="more than") as refusal:
        trace(whole, [np.ones(3), 10**20], None)
    assert refusal.value.location.text() == "for _ in range(count):"
    assert trace(broken, [np.ones(3), 10**20], None).outputs
