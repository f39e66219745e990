"""Recognises a carry that only gathers a sum, a maximum or a minimum."""

from __future__ import annotations

from tunewright.ir.analysis import use_counts
from tunewright.ir.liberties import REGROUPING, allows
from tunewright.ir.nodes import Carry, Loop, Value


def accumulation(carry: Carry, loop: Loop) -> tuple[str, list[Value]] | None:
    """The reduction's name, and the chain of ops from the carry's value to its next.

    Nothing else in the loop sees a partial result, so the terms may be taken in any order.
    """
    if carry.in_order:
        return None
    uses, chain, link = use_counts([loop]), [], carry.current
    while link is not carry.following:
        users = [s for s in loop.body if isinstance(s, Value) and link in s.operands]
        if (
            uses[link] != 1
            or not users
            or (users[0].op == "fma" and users[0].operands[2] is not link)
        ):
            return None
        chain.append(link := users[0])
    name, *others = {"add" if value.op == "fma" else value.op for value in chain} or {""}
    alone = uses[link] == 1 and not others
    gathers = alone and name in ("add", "maximum", "minimum")
    return (name, chain) if gathers and allows(REGROUPING, link.dtype, name) else None
