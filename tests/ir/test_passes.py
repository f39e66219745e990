from functools import partial

import numpy as np
import pytest

from tunewright.backends.interpreter.evaluate import interpret
from tunewright.ir.nodes import Value, spans_of, walk
from tunewright.ir.passes.block_reductions import block_reductions
from tunewright.ir.passes.dead_values import remove_dead_values
from tunewright.ir.passes.tile_sizes import open_spans, set_tile_sizes
from tunewright.ir.pipeline import run_passes
from tunewright.ir.printer import print_definition


def ops(definition):
    return {each.op for each in walk(definition.body) if isinstance(each, Value)}


def test_dead_values_go_with_what_only_they_need(row_reduction):
    definition = row_reduction()
    assert ops(definition) - ops(remove_dead_values(definition)) == {"exp", "sqrt"}


def test_tile_sizes_close_every_span(row_reduction):
    sized = set_tile_sizes(row_reduction(), [4])
    assert not open_spans(sized) and spans_of(sized)[0].axis.limit == 4


@pytest.mark.parametrize(
    ("reduction", "plain", "sizes"),
    [("add", np.sum, [3, 16]), ("minimum", np.min, [3, 16]), ("argmax", np.argmax, [3])],
)
def test_passes_keep_the_result_at_any_size_and_leave_their_input(
    row_reduction, reduction, plain, sizes
):
    definition = row_reduction(reduction)
    text = print_definition(definition)
    passes = {
        "tiles": partial(set_tile_sizes, sizes=[3]),
        "blocks": partial(block_reductions, size=16),
        "dead": remove_dead_values,
    }
    lowered = run_passes(definition, passes)
    assert [span.size for span in spans_of(lowered)][:2] == sizes
    assert print_definition(definition) == text
    for shape in [(0, 5), (1, 1), (3, 16), (7, 53)]:
        x, out = np.random.default_rng(0).integers(99, size=shape) * 1.0, np.zeros(shape[0])
        interpret(lowered, [x, out])
        np.testing.assert_array_equal(out, plain(x + np.arange(shape[1]), axis=1))
