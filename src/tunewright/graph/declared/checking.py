"""Finds out, for each dtype, which contracts a declared op really provides."""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.graph.combiner import Combiner, Formula, Join
from tunewright.graph.declared.formulas import solved, traced
from tunewright.graph.declared.laws import Laws, Operands, counterexample, differ, trial_operands
from tunewright.ir.contracts import Contract, Domain, Guarantee, Need, Optimisation
from tunewright.ir.domains import UP_TO_ROUNDING
from tunewright.ir.dtypes import DType, kind_of
from tunewright.support.errors import ContractError
from tunewright.support.obligations import Obligation
from tunewright.support.watch import Watch

_TRIED_ALONE = 24


class Checked(NamedTuple):
    domain: Domain
    obligations: tuple[Obligation, ...]
    combiner: Combiner | None
    reason: str
    """Why there is none, so that it cannot be compiled."""
    watches: tuple[Watch, ...]
    """All this holds only as long as they do."""


class Checker:
    def __init__(self, function: Join, laws: Laws) -> None:
        if not callable(function):
            kind = type(function).__name__
            raise TypeError(f"op takes a function, not {kind}; give laws by keyword")
        self._function, self.laws = function, laws
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self._checked: dict[DType, Checked] = {}
        if not _takes_two(function):
            raise TypeError(f"an op takes two operands, and {self.name} does not")

    def join(self, left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self._function(_read_only(left), _read_only(right)))

    def closed_dtype(self, given: DType) -> DType:
        """The one in which such elements are reduced: the op gives it for two of its own."""
        if kind_of(given) not in "biufc":
            raise TypeError(f"{self.name} reduces numbers and bools, not {given}")
        dtype = self._result_dtype(given)
        if not np.can_cast(given, dtype) or (dtype != given and self._result_dtype(dtype) != dtype):
            raise TypeError(f"{self.name} gives {dtype} for {given}, and so cannot reduce {given}")
        return dtype

    def _result_dtype(self, dtype: DType) -> DType:
        ones = np.ones(3, dtype.newbyteorder("="))
        try:
            with np.errstate(all="ignore"):
                result = self.join(ones, ones)
        except Exception as error:
            error.add_note(
                f"The op {self.name} was given two arrays of {dtype}. It must work on whole "
                "arrays: use np.where for `if`, and np.maximum for `max`."
            )
            raise
        if result.shape != ones.shape:
            problem = f"it gives the shape {result.shape} for operands of the shape {ones.shape}"
            raise ContractError(f"{self.name} is not elementwise: {problem}")
        return result.dtype

    def identity(self, dtype: DType) -> Any:
        declared = self.laws.identity
        if declared is None:
            return None
        try:
            with np.errstate(all="ignore"):
                number = np.array(declared, object).astype(dtype)[()]
        except (OverflowError, TypeError, ValueError):
            number = None
        if number is None or (dtype.kind in "biu" and number.item() != declared):
            raise ContractError(f"the identity {declared} of {self.name} is no {dtype}")
        return number

    def checked(self, dtype: DType) -> Checked:
        known = self._checked.get(dtype)
        if known is None or not all(watch.holds() for watch in known.watches):
            with np.errstate(all="ignore"):
                known = self._checked[dtype] = self._check(dtype)
        return known

    def _check(self, dtype: DType) -> Checked:
        name, operands = self.name, trial_operands(dtype)
        self._require_local(operands)
        found = traced(self._function, dtype)
        is_loose = self.laws.approximate and kind_of(dtype) in "fc"
        provided = {
            Contract.LOCAL: Guarantee("tested"),
            Contract.DETERMINISTIC: Guarantee("tested"),
            **{
                law: self._established(law, found.formula, operands, is_loose)
                for law in self.laws.contracts
            },
        }
        is_rounded = any(guarantee.bound for guarantee in provided.values())
        provided[Contract.APPROXIMATE if is_rounded else Contract.EXACT] = Guarantee("tested")
        domain = Domain(str(dtype), {(name, law): given for law, given in provided.items()})
        declaration = Optimisation("declaration", tuple(Need(name, c) for c in self.laws.contracts))
        combiner = found.formula and Combiner(name, found.formula, domain)
        obligations = declaration.obligations(domain)
        return Checked(domain, obligations, combiner, found.reason, found.watches)

    def _require_local(self, operands: Operands) -> None:
        a, b, _ = operands
        whole = self.join(a, b)
        if differ(whole, self.join(a, b)).any():
            raise ContractError(f"{self.name} is not deterministic: two equal calls differ")
        for at in np.linspace(0, len(a) - 1, _TRIED_ALONE, dtype=int):
            alone = self.join(a[at : at + 1], b[at : at + 1])
            # NumPy's own loops may round a vector's elements otherwise than a lone one.
            is_near = kind_of(a.dtype) in "fc" and abs(alone - whole[at]) <= 1e-5 * abs(alone)
            if differ(alone, whole[at]) and not is_near:
                raise ContractError(
                    f"{self.name} is not elementwise: for {a[at]!s} and {b[at]!s} it gives "
                    f"{alone[0]!s}, but {whole[at]!s} beside other elements"
                )

    def _established(
        self, law: Contract, formula: Formula | None, operands: Operands, is_loose: bool
    ) -> Guarantee:
        """An approximate op's law may well hold exactly, and then is credited with that."""
        dtype = operands[0].dtype
        identity = self.identity(dtype)
        failure = counterexample(law, self.join, self.name, operands, identity, loosely=False)
        is_proved = False
        if failure is None and formula:
            is_proved, values = solved(law, formula, dtype, identity)
            # The function itself has the last word on what the solver has found.
            a, b, c = (np.full(1, values.get(name, 0), dtype) for name in "abc")
            failure = counterexample(law, self.join, self.name, (a, b, c), identity, loosely=False)
        if failure is None:
            return Guarantee("proved" if is_proved else "tested")
        moderate = trial_operands(dtype, moderate=True)
        if kind_of(dtype) in "fc":
            loose = counterexample(law, self.join, self.name, moderate, identity, loosely=True)
            if loose is None and is_loose:
                return Guarantee("tested", UP_TO_ROUNDING)
            failure = loose or f"{failure}; if rounding may differ, declare approximate=True"
        claim = f"has the identity {identity!s}" if law is Contract.IDENTITY else law.value
        raise ContractError(f"it is false that {self.name} {claim} on {dtype}: {failure}")


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view


def _takes_two(function: Join) -> bool:
    if isinstance(function, np.ufunc):  # A second argument may be taken for `out`.
        return (function.nin, function.nout) == (2, 1)
    try:
        inspect.signature(function).bind(0, 0)
    except TypeError:
        return False
    except ValueError:  # Some functions in C have no signature.
        pass
    return True
