"""Executes statements."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import partial

from tunewright.language.frontend.assignment import assign, augment
from tunewright.language.frontend.branches import branch, unless
from tunewright.language.frontend.context import BROKE, EXIT, FLAGS, LEFT, RESULT, Context
from tunewright.language.frontend.errors import Mistake
from tunewright.language.frontend.expressions import closure, condition_of, evaluate
from tunewright.language.frontend.library.printing import fail
from tunewright.language.frontend.loops import for_loop, while_loop
from tunewright.language.frontend.values import Unusable, describe

_CURES: dict[type[ast.stmt], tuple[str, str]] = {
    ast.Try: ("`try`", "test the condition with `if`"),
    ast.Raise: ("`raise`", "use `assert condition, message`"),
    ast.With: ("`with`", "put it around the call of the kernel"),
    ast.Import: ("`import`", "import at the top of the module"),
    ast.ImportFrom: ("`import`", "import at the top of the module"),
    ast.Global: ("`global`", "store the value in an array"),
    ast.Nonlocal: ("`nonlocal`", "return the value"),
    ast.Delete: ("`del`", "leave it out"),
    ast.Match: ("`match`", "use `if` and `elif`"),
    ast.ClassDef: ("`class`", "use tuples"),
}


def execute(cx: Context, statements: Sequence[ast.stmt]) -> None:
    for n, statement in enumerate(statements):
        with cx.at(statement):
            _execute(cx, statement)
            if cx.variables[LEFT] is not False:
                if rest := statements[n + 1 :]:
                    unless(cx, LEFT, partial(execute, cx, rest))
                return


def _execute(cx: Context, node: ast.stmt) -> None:
    match node:
        case ast.Expr(expression):
            evaluate(cx, expression)
        case ast.Assign(targets, source):
            value = evaluate(cx, source)
            for target in targets:
                assign(cx, target, value)
        case ast.AnnAssign(target, _, ast.expr() as source):
            assign(cx, target, evaluate(cx, source))
        case ast.AugAssign():
            augment(cx, node)
        case ast.If(test, yes, no):
            branch(cx, condition_of(cx, test), partial(execute, cx, yes), partial(execute, cx, no))
        case ast.For():
            for_loop(cx, node)
        case ast.While():
            while_loop(cx, node)
        case ast.Continue():
            cx.variables[LEFT] = True
        case ast.Break():
            _break(cx)
        case ast.Return():
            _return(cx, node)
        case ast.Assert(test, message):
            holds = condition_of(cx, test)
            branch(cx, holds, lambda: None, lambda: fail(cx, message and evaluate(cx, message)))
        case ast.FunctionDef(name, decorator_list=[]):
            cx.bind(name, closure(cx, node))
        case ast.Pass() | ast.AnnAssign():
            pass
        case _:
            what, cure = _CURES.get(type(node), ("this statement", "move it out of the kernel"))
            raise Mistake(f"{what} is not supported in a kernel", cure)


def _break(cx: Context) -> None:
    for name in cx.frame.exported:
        unset = Mistake(
            f"`{name}` is not set at the `break` at {cx.place.location}",
            "give it a value before the loop",
        )
        cx.variables[EXIT + name] = cx.variables.get(name, Unusable(unset))
    cx.variables.update({LEFT: True, BROKE: True})


def _return(cx: Context, node: ast.Return) -> None:
    result = node.value and evaluate(cx, node.value)
    if result is not None and cx.frame.caller is None:
        raise Mistake(
            f"a kernel returns nothing, but this returns {describe(result)}",
            "store the result in an array that is passed in",
        )
    cx.variables.update({RESULT: result} | dict.fromkeys(FLAGS, True))
