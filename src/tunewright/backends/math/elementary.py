"""Every float op whose formula is more than a few instructions."""

from __future__ import annotations

from tunewright.backends.math import exponentials, logarithms, powers, remainders, trigonometry
from tunewright.backends.math.floats import ldexp
from tunewright.backends.math.lanes import Lowering

LOWERINGS: dict[str, Lowering] = {
    "ldexp": ldexp,
    **exponentials.LOWERINGS,
    **logarithms.LOWERINGS,
    **powers.LOWERINGS,
    **remainders.LOWERINGS,
    **trigonometry.LOWERINGS,
}
