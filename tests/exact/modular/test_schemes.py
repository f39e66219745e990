"""Every sum at the very edge of its bound."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tunewright as tw
from tunewright.exact import matmul_mod
from tunewright.exact.modular import bounds
from tunewright.exact.modular.running import Runner
from tunewright.exact.modular.schemes import Direct, Limbs, Task, schemes_for

SIDE = 32


def scheme_for(name, modulus, depth):
    task = Task(modulus, depth, modulus // 2, modulus // 2)
    return next(s for s in schemes_for(task) if s.name == name and s.is_exact), task


def is_right(scheme, task, lefts, rights):
    """Each row and each column repeats one value, so no term cancels another."""
    lefts, rights = (np.resize(np.array(values, np.int64), SIDE) for values in (lefts, rights))
    a, b = np.tile(lefts[:, None], (1, task.depth)), np.tile(rights, (task.depth, 1))
    wanted = np.outer(lefts.astype(object), rights.astype(object)) * task.depth % task.modulus
    return Runner(scheme, task)(a[None], b[None])[0].tolist() == wanted.tolist()


@pytest.mark.parametrize("lane", bounds.LANES, ids=lambda lane: lane.name)
def test_the_bound_on_centred_residues_is_tight(lane):
    depth, name = 127, f"{lane.name}-centred"
    half = math.isqrt(lane.largest_sum // depth)
    scheme, task = scheme_for(name, 2 * half + 1, depth)
    values = [half, -half, half - 1, half + 1, half + 2]
    assert scheme.chunk == depth
    assert is_right(scheme, task, values, values)

    assert scheme_for(name, 2 * half + 3, depth)[0].chunk < depth
    half += 1 + half % 2  # Odd, so that the sum needs its last bit.
    scheme, task = scheme_for(name, 2 * half + 1, depth)
    assert is_right(scheme, task, [half, -half], [half, -half])
    assert not is_right(replace(scheme, chunk=depth), task, [half, -half], [half, -half])


def worst_values(scheme, task, side):
    half = task.modulus // 2
    if isinstance(scheme, Direct):
        found = [half - 1 | (1 << scheme.widths[side]) - 1, -1]
        found += [(1 << half.bit_length() - 1) - 1]
    elif isinstance(scheme, Limbs):
        edge, top = 1 << scheme.width - 1, scheme.width * (scheme.count - 1)
        found = [
            sum(limb << scheme.width * place for place, limb in enumerate(lower))
            + (sign * ((half >> top) - less) << top)
            for lower in product((-edge, edge - 1), repeat=scheme.count - 1)
            for sign, less in product((1, -1), (0, 1))
        ]
    else:  # The right operand's planes are scaled by the inverses of the weights.
        pairs = zip(scheme.primes[:15], scheme.weights, strict=False)
        found = [s * (p // 2) * weight**side % p for p, weight in pairs for s in (1, -1)]
    return [half, -half, *(value for value in found if abs(value) <= half)]


@pytest.mark.parametrize(
    "modulus", [2, 2**11 + 1, 2**21, 2**31 - 1, 2**33 + 1, 2**44 - 1, 2**63 - 1, 2**63]
)
@pytest.mark.slow
def test_every_scheme_with_its_worst_residues(modulus):
    task = Task(modulus, 512, modulus // 2, modulus // 2)
    exact = [scheme for scheme in schemes_for(task) if scheme.is_exact and scheme.chunk >= 256]
    direct = [s for s in exact if isinstance(s, Direct)]
    for scheme in [s for s in exact if s not in direct] + direct[:1]:
        lefts, rights = (worst_values(scheme, task, side) for side in (0, 1))
        assert is_right(scheme, task, lefts, rights), scheme


def test_a_long_sum_is_reduced_in_chunks():
    for name in ("direct", "int16-primes"):
        scheme, task = scheme_for(name, 2**63, 8192)
        assert scheme.chunk < task.depth
        assert is_right(scheme, task, *(worst_values(scheme, task, side) for side in (0, 1)))


@settings(deadline=None, max_examples=150)
@given(st.integers(1, 63), st.integers(0, 2**63), st.integers(0, 40), st.integers(0, 62))
def test_a_direct_and_a_planar_scheme_always_hold(bits, number, depth_bits, shift):
    modulus = 2 + number % (2**bits - 1)
    task = Task(modulus, 1 + number % 2**depth_bits, modulus // 2, max(modulus // 2 >> shift, 1))
    names = {scheme.name for scheme in schemes_for(task) if scheme.is_exact}
    assert {"direct", "int16-primes", "float64-primes"} <= names


def test_too_few_primes_or_a_common_factor_are_noticed():
    def holds(primes, largest):
        return all(bound.holds for bound in bounds.primes_suffice(bounds.INT16, primes, largest))

    assert holds([101, 103], 101 * 103 // 2)
    assert not holds([101, 103], 101 * 103 // 2 + 1)
    assert not holds([105, 99], 10)


def test_a_blocked_strategy_never_runs():
    a = np.full((SIDE, SIDE), 2**30)
    plan, before = matmul_mod.plan(a, a, 2**31), tw.stats().launches
    assert plan.obligations
    assert all(each.evidence == "proved" for each in plan.obligations)
    assert "float64-centred" in {each.source for each in plan.blocked} - set(plan.strategies)
    assert "not met" in str(plan)
    with pytest.raises(ValueError, match=r"cannot be exact.*sums are exact in float64"):
        matmul_mod(a, a, 2**31, strategy="float64-centred")
    with pytest.raises(ValueError, match=r"no strategy 'quick'.*direct"):
        matmul_mod(a, a, 2**31, strategy="quick")
    task = Task(2**31, SIDE, 2**30, 2**30)
    with pytest.raises(tw.Error, match="blocked"):
        Runner(next(s for s in schemes_for(task) if not s.is_exact), task)
    assert tw.stats().launches == before


@pytest.mark.parametrize(("modulus", "depth"), [(1021, 515), (2**31 - 1, 515), (2**63, 4099)])
def test_a_matrix_times_a_vector_with_its_worst_residues(modulus, depth):
    scheme, task = scheme_for("direct", modulus, depth)
    lefts = np.resize(np.array(worst_values(scheme, task, 0), np.int64), SIDE + 1)
    a = np.tile(lefts[:, None], (1, depth))
    a[-1] = np.random.default_rng(0).integers(0, modulus, depth)
    for right in worst_values(scheme, task, 1):
        b = np.full((depth, 1), right)
        b[::7] = 1
        wanted = a.astype(object) @ b.astype(object) % modulus
        assert Runner(scheme, task)(a[None], b[None])[0].tolist() == wanted.tolist()
