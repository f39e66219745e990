"""Where a kernel looks for Ctrl-C: before each group, and in loops that no array's size bounds."""

from __future__ import annotations

from tunewright.backends.cpu.emit.frame import FAULT_WORD, WORD, Frame
from tunewright.backends.cpu.llvm.types import I64, NULL, PTR, Reg, constant
from tunewright.backends.cpu.native.routines.plan import FLAG_WORD, INTERRUPTED
from tunewright.ir.analysis import ancestors
from tunewright.ir.nodes import Loop, Span, Store, Value, walk

_FEW_TURNS = 1 << 16
_LINEAR = frozenset({"add", "subtract", "multiply", "negative", "cast", "broadcast", "rename"})


def flag_address(frame: Frame) -> Reg:
    """A launch without a flag has a zero in place of its address, which serves as one."""
    fn, record = frame.fn, frame.word(FAULT_WORD, PTR)
    with fn.in_prologue():
        place = fn.offset(record, WORD * FLAG_WORD)
        given = fn.load(PTR, place, WORD)
        return fn.select(fn.compare("eq", given, NULL), place, given)


def emit_look(frame: Frame, flag: Reg) -> None:
    fn = frame.fn
    heard = fn.emit(I64, f"load volatile i64, {flag}, align {WORD}")
    with fn.when(fn.compare("ne", heard, 0), rare=True):
        frame.leave(constant(INTERRUPTED, I64))


def is_open_ended(loop: Loop) -> bool:
    """Whether the sizes of the arrays say nothing of how long it runs."""
    return loop.kind == "while" or not all(_is_bounded(span, loop) for span in loop.spans)


def is_one_pass(loop: Loop) -> bool:
    """Whether its groups are single elements along an array, which a look would slow down."""
    is_scalar = all(
        each.kind == "if" if isinstance(each, Loop) else not any(v.axes for v in each.operands)
        for each in walk(loop.body)
    )
    return is_scalar and len(loop.spans) == 1 and not is_open_ended(loop)


def needs_look(loop: Loop) -> bool:
    """Of sequential loops. Bounded ones may take long too, if they are nested."""
    inner = (each for each in walk(loop.body) if isinstance(each, Loop))
    nests = bool(loop.spans) and any(each.kind == "tiles" for each in inner)
    return nests or is_open_ended(loop)


def _is_bounded(span: Span, loop: Loop) -> bool:
    if all(map(_is_modest, _terms([span.begin, span.end]))):
        return True
    # A counter that indexes an array soon reaches its end.
    indices: list[Value] = []
    for each in loop.body:
        if isinstance(each, Store) or (isinstance(each, Value) and each.op == "load"):
            indices += each.indices
    return span.start in _terms(indices)


def _terms(values: list[Value]) -> list[Value]:
    found = ancestors(values, lambda value: value.op in _LINEAR)
    return [value for value in found if value.op not in _LINEAR]


def _is_modest(value: Value) -> bool:
    return value.op == "extent" or (value.op == "constant" and abs(value.known) <= _FEW_TURNS)
