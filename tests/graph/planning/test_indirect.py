"""Graphs built by hand, fused and run, against each op's meaning."""

import numpy as np
import pytest

from tunewright.graph.meaning import evaluate
from tunewright.graph.nodes import Node, topological_order
from tunewright.graph.planning.fusing.fusion import fuse
from tunewright.graph.planning.layout import dense_strides
from tunewright.graph.planning.rewriting.prepare import prepare
from tunewright.graph.planning.rewriting.rewrites import rewrite
from tunewright.graph.planning.writing.lowering import Memory, Storage, lower
from tunewright.graph.strategies import DEFAULT, POLICIES
from tunewright.runtime.compile_cache import candidates_for, load_kernel
from tunewright.runtime.devices import backend_for
from tunewright.runtime.execute import run_launch
from tunewright.runtime.program import Launch

INT64 = np.dtype("i8")
RNG = np.random.default_rng(0)


class Graph:
    def __init__(self, device, fenced, strategy):
        self.backend, self.fenced, self.policy = backend_for(device), fenced, POLICIES[strategy]
        self.slots, self.kernels = [], []

    def input(self, array):
        self.slots.append(self.fenced(np.asarray(array)))
        place = len(self.slots) - 1, 0, self.slots[-1].strides
        return Node("memory", (), array.shape, array.dtype, place)

    def indices(self, low, high, *shape):
        return self.input(RNG.integers(low, high, shape))

    def whole_numbers(self, *shape):
        """As floats, whose sums are exact in any order."""
        return self.input(RNG.integers(-9, 10, shape).astype("f4"))

    def run(self, root):
        sizes = self.backend.planning
        outputs, layouts = prepare(rewrite([root]), sizes)
        groups, flat_reads = fuse(outputs, layouts, sizes, self.policy)
        stored, values = {}, list(self.slots)
        for node in (output.node for group in groups for output in group.outputs):
            layout = dense_strides(node.shape, layouts.order(node), node.dtype.itemsize)
            array = self.fenced(np.ndarray(node.shape, node.dtype, strides=layout))
            if node.op == "scatter":
                array = self.slots[root.operands[0].attribute[0]]
            stored[node] = Storage(len(values), array.strides)
            values.append(array)
        memory = Memory(stored, flat_reads, {slot: f"a{slot}" for slot in range(len(values))})
        for group in groups:
            kernel, arguments = lower(group, memory, "graph")
            self.kernels.append(kernel)
            options = candidates_for(kernel, self.backend)[0].options
            loaded = load_kernel(kernel, self.backend, options)
            device = {"memory": self.backend.memory(), "stores": kernel.stores}
            run_launch(Launch(loaded, arguments, options.geometry.threads, 0, **device), values)
        return values[stored[outputs[0]].slot]

    def check(self, root):
        order = topological_order([root])
        known = {node: self.slots[node.attribute[0]] for node in order if node.op == "memory"}
        for node in topological_order([root], known):
            known[node] = evaluate(node, [known[each] for each in node.operands], self.slots)
        np.testing.assert_array_equal(self.run(root), known[root], strict=True)


def op(name, *operands, **changes):
    like = {"shape": operands[-1].shape, "dtype": operands[-1].dtype}
    return Node(name, operands, **like | changes)


def iota(length):
    return Node("iota", (), (length,), INT64)


def filled(number, like):
    constant = Node("constant", (), (), like.dtype, like.dtype.type(number))
    return op("broadcast", constant, shape=like.shape)


def checked(array, indices):
    return [op("position", i, attribute=(array.shape[n], n)) for n, i in enumerate(indices)]


def gather(source, *indices):
    shape = (*indices[0].shape, *source.shape[len(indices) :])
    return Node("gather", (source, *checked(source, indices)), shape, source.dtype)


def scatter(combine, base, value, *indices):
    return Node("scatter", (base, value, *checked(base, indices)), base.shape, base.dtype, combine)


def reduced(name, terms, along):
    shape = terms.shape[:along] + terms.shape[along + 1 :]
    return op("reduce", terms, shape=shape, attribute=(name, (along,)))


def scan(name, terms, along):
    return op("scan", terms, attribute=(name, along))


def windows(line, width):
    shape = (line.shape[0] - width + 1, width)
    return op("window", line, shape=shape, attribute=((1,), (1,)))


def backwards(line):
    return op("slice", line, attribute=((line.shape[0] - 1, -1),))


def squared(x):
    return op("multiply", x, x)


def drawdown(x):
    total = scan("add", x, len(x.shape) - 1)
    peak = scan("maximum", total, len(x.shape) - 1)
    return reduced("maximum", op("subtract", peak, total), len(x.shape) - 1)


CASES = {
    "counted grid": lambda g: op("reshape", backwards(iota(60)), shape=(3, 4, 5)),
    "moving sum": lambda g: reduced("add", windows(g.whole_numbers(300), 7), 1),
    "windows of squares": lambda g: windows(squared(g.whole_numbers(50)), 4),
    "elements": lambda g: gather(g.whole_numbers(37), g.indices(-37, 37, 101)),
    "rows": lambda g: gather(g.whole_numbers(9, 40), g.indices(-9, 9, 5, 6)),
    "one row": lambda g: gather(g.whole_numbers(9, 40), g.indices(-9, 9)),
    "only row": lambda g: gather(g.whole_numbers(1, 40), g.indices(-1, 1, 5)),
    "one of each row": lambda g: gather(g.whole_numbers(30, 7), iota(30), g.indices(0, 7, 30)),
    "diagonal": lambda g: gather(g.whole_numbers(8, 8), *[g.indices(0, 8, 20)] * 2),
    "of a formula": lambda g: gather(backwards(squared(g.whole_numbers(90))), g.indices(0, 9, 30)),
    "of sums": lambda g: gather(reduced("add", g.whole_numbers(90, 20), 1), g.indices(0, 90, 30)),
    "twice over": lambda g: gather(
        g.whole_numbers(9), gather(g.indices(-9, 9, 20), g.indices(0, 20, 50))
    ),
    "summed rows": lambda g: reduced("add", gather(g.whole_numbers(9, 24), g.indices(0, 9, 70)), 0),
    "running sum": lambda g: scan("add", squared(g.whole_numbers(5000)), 0),
    "down columns": lambda g: squared(scan("add", g.whole_numbers(70, 45), 0)),
    "along the middle": lambda g: scan("minimum", g.whole_numbers(3, 70, 20), 1),
    "from the end": lambda g: backwards(scan("add", backwards(g.whole_numbers(77)), 0)),
    "drawdowns": lambda g: drawdown(g.whole_numbers(20, 90)),
    "last wins": lambda g: scatter(
        None, g.whole_numbers(20), g.whole_numbers(9, 8), g.indices(-15, 15, 9, 8)
    ),
    "last row wins": lambda g: scatter(
        None, g.whole_numbers(6, 300), g.whole_numbers(12, 300), g.indices(0, 5, 12)
    ),
    "at one place": lambda g: scatter(
        None, g.whole_numbers(6, 50), reduced("add", g.whole_numbers(50, 9), 1), g.indices(-6, 6)
    ),
    "one in each row": lambda g: scatter(
        "add", g.whole_numbers(40, 5), g.whole_numbers(40), iota(40), g.indices(0, 5, 40)
    ),
    "added rows": lambda g: scatter(
        "add", g.whole_numbers(5, 11), g.whole_numbers(60, 11), g.indices(0, 4, 60)
    ),
}
LONG_CASES = {
    "histogram": lambda g: scatter(
        "add", g.whole_numbers(50), g.whole_numbers(70_001), g.indices(-50, 50, 70_001)
    ),
    "greatest in a grid": lambda g: scatter(
        "maximum",
        g.whole_numbers(30, 40),
        g.whole_numbers(301, 250),
        g.indices(0, 30, 301, 250),
        g.indices(0, 40, 301, 250),
    ),
    "centroids": lambda g: scatter(
        "add", g.whole_numbers(7, 13), g.whole_numbers(9001, 13), g.indices(0, 6, 9001)
    ),
    "long running sum": lambda g: squared(scan("add", g.whole_numbers(300_001), 0)),
    "long drawdown": lambda g: drawdown(g.whole_numbers(300_001)),
    "down long columns": lambda g: scan("add", g.whole_numbers(700, 301), 0),
}


@pytest.mark.parametrize("device", ["interpreter", "cpu", "webgpu", "cuda"])
@pytest.mark.parametrize("case", CASES)
def test_every_device_gives_the_meaning(case, device, fenced):
    graph = Graph(device, fenced, DEFAULT)
    graph.check(CASES[case](graph))


@pytest.mark.parametrize("strategy", POLICIES)
@pytest.mark.parametrize("case", CASES | LONG_CASES)
def test_every_strategy_gives_the_meaning(case, strategy, fenced):
    graph = Graph("cpu", fenced, strategy)
    graph.check((CASES | LONG_CASES)[case](graph))


@pytest.mark.parametrize("device", ["interpreter", "cpu", "webgpu", "cuda"])
@pytest.mark.parametrize("bad", [7, -8, 2**62, -(2**63)])
def test_a_bad_index_raises_and_changes_nothing(device, bad, fenced):
    graph = Graph(device, fenced, DEFAULT)
    array, indices = graph.whole_numbers(7), graph.indices(-7, 7, 50)
    graph.slots[1][43], before = bad, graph.slots[0].copy()
    taken = gather(array, indices)
    unused = op("slice", taken, shape=(10,), attribute=((0, 1),))
    for root in (taken, unused, scatter(None, array, graph.whole_numbers(50), indices)):
        with pytest.raises(
            IndexError, match=f"index {bad} is out of bounds for axis 0 with size 7"
        ):
            graph.run(root)
    np.testing.assert_array_equal(graph.slots[0], before)


@pytest.mark.parametrize(
    ("indices", "extent", "needs_check"),
    [
        (lambda g: op("cast", g.input(np.arange(200, dtype="u1")), dtype=INT64), 256, False),
        (lambda g: op("cast", g.input(np.arange(200, dtype="u1")), dtype=INT64), 255, True),
        (lambda g: op("cast", g.input(np.arange(100, dtype="i1")), dtype=INT64), 256, True),
        (lambda g: op("remainder", i := g.indices(-99, 99, 50), filled(9, i)), 9, False),
        (lambda g: op("add", iota(20), filled(1, iota(20))), 21, False),
        (lambda g: op("subtract", iota(20), filled(1, iota(20))), 21, True),
    ],
)
def test_a_check_is_left_out_only_where_it_is_needless(indices, extent, needs_check, fenced):
    graph = Graph("cpu", fenced, DEFAULT)
    graph.check(gather(graph.whole_numbers(extent), indices(graph)))
    (kernel,) = graph.kernels
    assert ("fail" in kernel.summary) == needs_check
