"""`for` and `while`: unrolled, counted, conditional, tiled or parallel."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from tunewright.ir.nodes import Fail, Loop, Span, Value, walk
from tunewright.language.frontend import hazards, syntax
from tunewright.language.frontend.arithmetic import as_flag, as_index, negation, wide_integer
from tunewright.language.frontend.assignment import assign
from tunewright.language.frontend.branches import branch, start_afresh, unless
from tunewright.language.frontend.carrying import GO_ON, SWAP_CURE, Repetition
from tunewright.language.frontend.context import BROKE, EXIT, LEFT, RESULT, RETURNED, Context
from tunewright.language.frontend.errors import Mistake, NeedsConstant
from tunewright.language.frontend.expressions import condition_of, evaluate
from tunewright.language.frontend.sequences import LONGEST_UNROLL, elements
from tunewright.language.frontend.values import Range, Space, Step, Tile, TileIndex, Unusable

_SHORT_RANGE = 8
_MOST_COPIES = 32
_PERIODS = (2, 3)
_COUNTER = "<counter>"


def for_loop(cx: Context, node: ast.For) -> None:
    over = evaluate(cx, node.iter)
    with _own_exits(cx, node):
        if isinstance(over, Space):
            _over_space(cx, node, over)
        elif isinstance(over, range):
            _over_constant_range(cx, node, over)
        elif isinstance(over, Range):
            _over_range(cx, node, over)
        else:
            with cx.at(node.iter):
                items = elements(cx, over)
            _unroll(cx, node, items)


def while_loop(cx: Context, node: ast.While) -> None:
    with _own_exits(cx, node):
        _conditional(cx, node, partial(condition_of, cx, node.test))


@contextmanager
def _own_exits(cx: Context, node: ast.For | ast.While) -> Iterator[None]:
    """A loop's `break` and hidden variables end with it, but a `return` goes further."""
    outer = {name: cx.variables.pop(name) for name in (GO_ON, _COUNTER) if name in cx.variables}
    exported, cx.frame.exported = cx.frame.exported, ()
    try:
        yield
    finally:
        cx.frame.exported = exported
    broke, returned = cx.variables[BROKE], cx.variables[RETURNED]
    cx.frame.variables = outer | {
        name: value
        for name, value in cx.variables.items()
        if name == RESULT or not name.startswith((EXIT, GO_ON, _COUNTER))
    }
    cx.variables.update({LEFT: returned, BROKE: returned})

    def finished() -> None:
        start_afresh(cx)
        cx.run(node.orelse)

    if node.orelse:
        branch(cx, broke, lambda: None, finished)


def _unroll(cx: Context, node: ast.For, items: Sequence[Any]) -> None:
    def iteration(item: Any) -> None:
        assign(cx, node.target, item)
        cx.run(node.body)

    outer, cx.unrolled = cx.unrolled, cx.unrolled * max(1, len(items))
    try:
        for item in items:
            unless(cx, BROKE, partial(iteration, item))
    finally:
        cx.unrolled = outer


def _over_constant_range(cx: Context, node: ast.For, over: range) -> None:
    # Each copy of a parallel loop would have its own code and tile sizes.
    may_be_large = not cx.in_parallel and syntax.contains(node.body, ast.For)
    is_short = not over[_SHORT_RANGE:] and len(over) * cx.unrolled <= _MOST_COPIES
    if may_be_large or not is_short:
        attempts = [partial(_over_range, cx, node, Range(over.start, over.stop, over.step))]
        if not cx.in_parallel and over[_SHORT_RANGE:] and not syntax.early_exit(node.body):
            attempts += [partial(_by_periods, cx, node, over, period) for period in _PERIODS]
        before, choices = dict(cx.variables), len(cx.choices)
        for attempt in attempts:
            try:
                attempt()
                return
            except NeedsConstant:
                if attempt is attempts[-1] and over[LONGEST_UNROLL // cx.unrolled :]:
                    raise
                cx.frame.variables = dict(before)
                del cx.choices[choices:]
    _unroll(cx, node, [Step(n) for n in over])


def _by_periods(cx: Context, node: ast.For, over: range, period: int) -> None:
    """Takes so many steps an iteration that arrays which change places are back in their own."""
    op, constant, count = cx.builder.op, cx.builder.constant, len(over) // period
    span = cx.axes.span(_names(node.target, 1)[0], constant(0), constant(count), 1)
    assign(cx, node.target, wide_integer(constant(over.start)))

    def iteration() -> None:
        offset = op("multiply", span.start, period * over.step)
        _unroll(cx, node, [wide_integer(op("add", offset, n)) for n in over[:period]])

    Repetition(cx, _assigned(node)).run(iteration).close("tiles", [span])
    _unroll(cx, node, [wide_integer(constant(n)) for n in over[count * period :]])


def _over_range(cx: Context, node: ast.For, over: Range) -> None:
    op = cx.builder.op
    start, stop, step = (as_index(cx, x, "a range's bound") for x in vars(over).values())
    cx.builder.require(
        op("not_equal", step, 0), Fail("assertion", (f"{cx.site}: the range's step is zero",))
    )
    if isinstance(node.target, ast.Name) and not _is_integer(cx.variables.get(node.target.id)):
        cx.variables[node.target.id] = wide_integer(start)
    begin, end = start, stop
    if step.known != 1:
        begin, end = cx.builder.constant(0), _trip_count(cx, start, stop, step)

    def enter(position: Value) -> None:
        if step.known != 1:
            position = op("add", start, op("multiply", position, step))
        assign(cx, node.target, wide_integer(position))

    if syntax.early_exit(node.body):
        cx.variables[_COUNTER] = Tile(op("subtract", begin, 1))

        def advance() -> Any:
            position = op("add", cx.variables[_COUNTER].value, 1)
            cx.variables[_COUNTER] = Tile(position)
            goes_on = as_flag(op("less", position, end))
            branch(cx, goes_on, partial(enter, position), lambda: None)
            return goes_on

        _conditional(cx, node, advance)
        return
    span = cx.axes.span(_names(node.target, 1)[0], begin, end, 1)

    def iteration() -> None:
        enter(span.start)
        cx.run(node.body)

    Repetition(cx, _assigned(node)).run(iteration).close("tiles", [span])


def _is_integer(value: Any) -> bool:
    if isinstance(value, Tile):
        return not value.dims and value.dtype.kind in "iu"
    return isinstance(value, int)


def _trip_count(cx: Context, start: Value, stop: Value, step: Value) -> Value:
    """It is negative for some empty ranges."""
    op = cx.builder.op
    return op("negative", op("floor_divide", cx.axes.distance(stop, start), step))


def _assigned(node: ast.For | ast.While) -> list[str]:
    head = node.target if isinstance(node, ast.For) else node.test
    names = syntax.assigned_names([head, *node.body], items_too=True)
    _, rest = syntax.leading_breaks(node)
    returns = [RETURNED] if syntax.contains(rest, ast.Return) else []
    return [*names, *returns, *([BROKE] if syntax.early_exit(rest) else [])]


def _conditional(cx: Context, node: ast.For | ast.While, header: Callable[[], Any]) -> None:
    """The test is made before the loop and at the end of each iteration, with leading breaks."""
    tests, body = syntax.leading_breaks(node)

    def passes(remaining: list[ast.expr], so_far: Any) -> Any:
        if not remaining:
            return so_far
        first, *rest = remaining
        return branch(cx, so_far, lambda: passes(rest, negation(cx, condition_of(cx, first))), bool)

    def next_test() -> Any:
        start_afresh(cx)
        return passes(tests, header())

    def iteration() -> None:
        start_afresh(cx)
        cx.run(body)
        cx.variables[LEFT] = False
        go_on = branch(cx, cx.variables[BROKE], bool, next_test)
        cx.variables[GO_ON] = go_on

    go_on = next_test()
    if go_on is False:
        return
    cx.variables[GO_ON] = go_on
    # If only `break` and `return` end the loop, then what they had set is set after it.
    endless = isinstance(node, ast.While) and isinstance(node.test, ast.Constant) and not tests
    if endless:
        unset = {name for name, value in cx.variables.items() if isinstance(value, Unusable)}
        names = syntax.assigned_names(body)
        cx.frame.exported = [name for name in names if name in unset or name not in cx.variables]
    Repetition(cx, [GO_ON, _COUNTER, *_assigned(node)]).run(iteration).close("while")
    for name in cx.frame.exported:
        if EXIT + name in cx.variables:
            cx.variables[name] = cx.variables[EXIT + name]
    if endless and isinstance(syntax.early_exit(body), ast.Return):
        cx.variables[RETURNED] = True


def _names(target: ast.expr, count: int) -> list[str]:
    parts = target.elts if isinstance(target, ast.Tuple) else [target]
    names = [ast.unparse(part) for part in parts]
    return names if len(names) == count else [f"{names[0]}{n}" for n in range(count)]


def _over_space(cx: Context, node: ast.For, space: Space) -> None:
    parallel, leaves = not cx.in_parallel, syntax.early_exit(node.body)
    if parallel and leaves:
        with cx.at(leaves):
            raise Mistake(
                "a parallel loop cannot be left early: its iterations have no order",
                "use `continue` to skip the rest of an iteration",
            )
    if parallel and cx.unrolled > _MOST_COPIES:
        raise Mistake(
            f"the loop around this one has to be unrolled, which would compile {cx.unrolled} "
            f"copies of it; the limit is {_MOST_COPIES}",
            SWAP_CURE,
        )
    names = _names(node.target, len(space.ends))
    spans = [
        cx.axes.span(*each)
        for each in zip(names, space.begins, space.ends, space.sizes, strict=True)
    ]
    if parallel and space.of_points:
        spans[-1] = cx.axes.span(names[-1], space.begins[-1], space.ends[-1], None)

    def iteration() -> None:
        if parallel:
            cx.accesses.clear()
        indices = tuple(_index(cx, span, space.of_points) for span in spans)
        assign(cx, node.target, indices if space.gives_tuples else indices[0])
        cx.run(node.body)

    for name in syntax.assigned_names([node.target]):
        cx.variables.pop(name, None)
    cx.in_parallel = True
    try:
        loop = Repetition(cx, [] if parallel else _assigned(node))
        loop.run(partial(unless, cx, BROKE, iteration), parallel)
    finally:
        cx.in_parallel = not parallel
    if parallel:
        hazards.refuse_crossed_aliases(cx.accesses)
        hazards.refuse_shared_updates(cx.accesses, spans, loop.scope.block)
        hazards.refuse_recurrences(cx.accesses, spans, loop.scope.block)
    if not (parallel and space.of_points):
        loop.close("parallel" if parallel else "tiles", spans)
    elif any(map(_involves_tiles, walk(loop.scope.block))):
        # Tile code fills the lanes by itself, so each point becomes a tile of one.
        lone = cx.axes.span(names[-1], space.begins[-1], space.ends[-1], 1)
        lone.start = spans[-1].start
        loop.close("parallel", [*spans[:-1], lone])
    else:
        loop.close("points", spans)


def _index(cx: Context, span: Span, is_point: bool) -> Tile:
    if is_point:
        return wide_integer(span.start)
    return TileIndex(cx.builder.coordinates(span), (span.axis,), span=span, begin=span.start)


def _involves_tiles(statement: object) -> bool:
    if isinstance(statement, Loop):
        return any(span.size != 1 for span in statement.spans)
    return isinstance(statement, Value) and bool(statement.axes)
