"""Damage to a file's bytes, and to the JSON document in it. Each kind is a short tuple."""

import copy

ODD = [None, True, False, -1, 0, 1, 3, 2**31, 2**63, -(2**63), 10**30, 10**400, 0.5, 1e308]
ODD += [float("nan"), float("inf"), "", "cpu", "numpy", "\ud800\x1b", "\0", "x" * 300, "<b>"]
ODD += [[], [[]], [0], [-1, -1], [None], {}, {"": 0}, ["made", 99], ["float", "zz"]]
ODD += [["scalar", "numpy.int8", ""], ["named_tuple", "1", []], "O", "V0", "f4,f4", "(2,)f4"]


def places(tree, path=()):
    """Each value in the document, with the keys that lead to it."""
    for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield (*path, key), child
        if isinstance(child, dict | list):
            yield from places(child, (*path, key))


def _kind(path):
    return tuple(key for key in path if isinstance(key, str))


def random_edit(rng, document):
    """Rare fields are hit as often as those of long lists. Most edits keep a value's type."""
    every = list(places(document))
    kind = rng.choice(list(dict.fromkeys(_kind(path) for path, _ in every)))
    path, old = rng.choice([each for each in every if _kind(each[0]) == kind])
    alike = [value for _, value in every if type(value) is type(old)]
    values = [rng.choice(ODD), rng.choice(ODD), rng.choice(every)[1], rng.choice(alike)]
    if type(old) in (int, float):
        values += [old + 1, old - 1, -old, old * 2, old * 2**32]
    elif isinstance(old, list | str):
        values += [old * 2, old[:-1], old[1:], old[::-1]]
    return ("delete", path) if rng.random() < 0.12 else ("set", path, rng.choice(values))


def edited(document, edits):
    document = copy.deepcopy(document)
    for how, (*parents, key), *value in edits:
        try:
            holder = document
            for step in parents:
                holder = holder[step]
            if how == "delete":
                del holder[key]
            else:
                holder[key] = copy.deepcopy(*value)
        except (LookupError, TypeError):  # An earlier edit has taken this place away.
            continue
    return document


def random_splice(rng, size):
    at = rng.randrange(rng.choice([64, size, size]))
    count = rng.choice([0, 1, 1, 1, 40, size])
    return "splice", at, count, rng.randbytes(rng.choice([0, 1, 1, min(count, 40)]))


def spliced(data, splices):
    for _, at, count, new in splices:
        data = data[:at] + new + data[at + count :]
    return data
