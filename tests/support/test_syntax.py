import ast
import gc
from concurrent.futures import ThreadPoolExecutor
from time import sleep

from tunewright.support import syntax

SOURCE = "x = [(a + b) * f(c) for a in b]\n" * 100


def test_another_thread_parses_during_a_collection():
    def nested(depth):
        return nested(depth - 1) if depth else ast.parse("y = 1")

    def interrupt(*_):
        if interruptions:
            interruptions.pop()
            other.submit(nested, 50).result()

    with ThreadPoolExecutor(1) as other:
        other.submit(sleep, 0).result()
        gc.collect()
        interruptions = [None] * 3
        gc.callbacks.append(interrupt)
        try:
            assert len(syntax.parse(SOURCE).body) == 100
        finally:
            gc.callbacks.remove(interrupt)
