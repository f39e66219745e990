"""Makes a failing case as small as it can be while it fails in the same way."""

import ast
import copy
import re

from tests.fuzz import plain
from tests.fuzz.arrays import Array
from tests.fuzz.case import Case


def shrink(case, still_fails):
    """Each step keeps a program well defined, so what is left still shows a fault."""
    if not isinstance(case, Case):
        return _descend(case, [_damage], still_fails)
    ways = [_statements, _expressions, _parameters, _options, _extents, _recipes]
    case = case._replace(source=ast.unparse(ast.parse(case.text())))
    return _descend(case, ways, lambda trial: plain.defined(trial) and still_fails(trial))


def _descend(case, ways, accepts):
    seen, before = {repr(case)}, None
    while case is not before:
        before = case
        for smaller in ways:
            trials, position = list(smaller(case)), 0
            while position < len(trials):
                trial = trials[position]
                is_new = repr(trial) not in seen
                seen.add(repr(trial))
                if is_new and accepts(trial):
                    case, trials = trial, list(smaller(trial))
                else:
                    position += 1
    return case


def _damage(file):
    for n in range(len(file.edits)):
        yield file._replace(edits=file.edits[:n] + file.edits[n + 1 :])


def _edits(case, replacements):
    """The case with one child of one node replaced, in each way that `replacements` offers."""
    tree = ast.parse(case.text())
    for node in list(ast.walk(tree)):
        for field, child in ast.iter_fields(node):
            for replacement in replacements(child):
                setattr(node, field, replacement)
                yield case._replace(source=ast.unparse(tree))
                setattr(node, field, child)


def _statements(case):
    def fewer(block):
        if isinstance(block, list) and block and isinstance(block[0], ast.stmt):
            for n, statement in reversed(list(enumerate(block))):
                yield block[:n] + block[n + 1 :]
                if isinstance(statement, ast.If | ast.For | ast.While):
                    yield block[:n] + statement.body + block[n + 1 :]

    return _edits(case, fewer)


def _expressions(case):
    returnable = [node.id for node in ast.walk(ast.parse(case.text())) if _is_set(node)]

    def simpler(child):
        if isinstance(child, list):
            for n, item in enumerate(child):
                if isinstance(item, ast.Return) and isinstance(item.value, ast.Tuple):
                    for name in ["", *dict.fromkeys(returnable)]:
                        shorter = ast.parse(f"return {name and name + ','}").body[0]
                        if len(ast.unparse(shorter)) <= len(ast.unparse(item)):
                            yield [*child[:n], shorter, *child[n + 1 :]]
                yield from ([*child[:n], each, *child[n + 1 :]] for each in simpler(item))
        elif isinstance(child, ast.expr) and not _is_set(child):
            yield from _operands(child)

    return _edits(case, simpler)


def _is_set(node):
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)


def _operands(node):
    match node:
        case ast.Call(ast.Attribute(ast.Name("np")), arguments):
            for each in arguments:
                yield from each.elts if isinstance(each, ast.List) else [each]
        case ast.Call(ast.Attribute(ast.Name("tw"))) | ast.Call(ast.Name("range" | "len")):
            pass
        case ast.Call(ast.Attribute(value)):
            yield value
        case ast.Call(_, arguments) | ast.BoolOp(_, arguments):
            yield from arguments
        case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]) | ast.IfExp(_, left, right):
            yield from (left, right)
        case (
            ast.UnaryOp(_, value) | ast.Subscript(value, _, ast.Load()) | ast.Attribute(value, "T")
        ):
            yield value


def _parameters(case):
    tree = ast.parse(case.text())
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    for n, parameter in enumerate(tree.body[-1].args.args):
        if parameter.arg not in used:
            fewer = copy.deepcopy(tree)
            del fewer.body[-1].args.args[n]
            arguments = case.arguments[:n] + case.arguments[n + 1 :]
            yield case._replace(source=ast.unparse(fewer), arguments=arguments)


def _options(case):
    for field, default in case._field_defaults.items():
        if field not in ("device", "tolerance"):
            yield case._replace(**{field: default})


def _extents(case):
    """An extent shrinks in all arrays at once, perhaps with its padded kin and its literals."""
    arrays = [each for each in case.arguments if isinstance(each, Array)]
    for old in sorted({n for each in arrays for n in each.shape}, reverse=True):
        for new in (n for n in (1, 2, 5, 17, old // 2, old * 7 // 8) if 0 < n < old):
            yield case.resized({old: new})
            kin = case.resized({old: new, old + 2: new + 2, 2 * old: 2 * new})
            yield kin
            source = re.sub(rf"\b{old}\b", str(new), case.source)
            yield kin._replace(source=re.sub(rf"\b{old - 1} -", f"{new - 1} -", source))


def _simpler_arrays(recipe):
    for field, default in recipe._field_defaults.items():
        yield recipe._replace(**{field: (0, 2) if field == "values" else default})
    for n, extent in enumerate(recipe.shape):
        if extent > 2:
            yield recipe._replace(shape=(*recipe.shape[:n], 2, *recipe.shape[n + 1 :]))


def _recipes(case):
    for n, recipe in enumerate(case.arguments):
        for simpler in _simpler_arrays(recipe) if isinstance(recipe, Array) else ():
            yield case._replace(arguments=(*case.arguments[:n], simpler, *case.arguments[n + 1 :]))
