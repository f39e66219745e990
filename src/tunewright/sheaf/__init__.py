"""Glues local results into a global one, or says exactly why they do not fit."""

from tunewright.sheaf.family import Repair
from tunewright.sheaf.obstruction import Obstruction
from tunewright.sheaf.patches import compatible, glue, repair
from tunewright.sheaf.sections import Sheaf
from tunewright.sheaf.site import Site

__all__ = ["Obstruction", "Repair", "Sheaf", "Site", "compatible", "glue", "repair"]
