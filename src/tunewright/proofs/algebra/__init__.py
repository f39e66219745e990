"""The op table in the solver's theories of bit vectors and floats, to prove rules and laws."""

from tunewright.proofs.solver import require_z3

require_z3()
