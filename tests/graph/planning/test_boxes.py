import itertools
import random

from tunewright.graph.planning.boxes import meet, without


def elements(*boxes):
    return sorted(element for box in boxes for element in itertools.product(*box))


def test_boxes_behave_as_sets_of_elements():
    rng = random.Random(0)

    def box():
        steps = rng.choices([1, 1, 2, 3, -1, -2], k=2)
        return tuple(range(12)[rng.randrange(5) : rng.randint(5, 12)][::step] for step in steps)

    for _ in range(2000):
        first, hole = box(), box()
        left = set(elements(first)) - set(elements(hole))
        assert elements(*without([first], hole)) == sorted(left)
        assert meet(first, hole) == (left != set(elements(first)))
