"""The workloads by name: thirteen single formulas, and twelve whole programs."""

from benchmarks.functions.formula_sizes import FORMULAS
from benchmarks.functions.programs.sizes import PROGRAMS

WORKLOADS = {workload.name: workload for workload in (*FORMULAS, *PROGRAMS)}
GROUPS = {
    "formulas": [workload.name for workload in FORMULAS],
    "programs": [workload.name for workload in PROGRAMS],
    "all": list(WORKLOADS),
}
