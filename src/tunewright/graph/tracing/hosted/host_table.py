"""NumPy's pure functions that may run in NumPy while what surrounds them is compiled.

Each gives fresh arrays, and changes none of its operands.
"""

from __future__ import annotations

from typing import NamedTuple


class Rule(NamedTuple):
    data: frozenset[str]
    """The parameters that may be traced. Their values decide no shape and no dtype."""
    may_raise: bool
    """Whether some values make it raise."""
    takes_out: bool = False
    """Whether `out=` saves it a copy."""


def _rules(
    owner: str, names: str, data: str, *, may_raise: bool = False, takes_out: bool = False
) -> dict[str, Rule]:
    rule = Rule(frozenset(data.split()), may_raise, takes_out)
    return {f"{owner}.{name}": rule for name in names.split()}


_REDUCTIONS = "sum prod max min mean var std any all argmax argmin cumsum cumprod"
_QUANTILES = "percentile quantile nanpercentile nanquantile"

HOST_STEPS: dict[str, Rule] = {
    **_rules("np", "sort argsort partition argpartition sort_complex median nanmedian", "a"),
    **_rules("np", _QUANTILES, "a q weights", may_raise=True),
    **_rules("np", "searchsorted", "a v"),
    **_rules("np", "digitize", "x bins", may_raise=True),
    **_rules("np", "interp", "x xp fp left right"),
    **_rules("np", "lexsort", "keys"),
    **_rules("np", "isin", "element test_elements"),
    **_rules("np", "convolve correlate", "a v"),
    **_rules("np", "cov corrcoef", "m x y"),
    **_rules("np", "histogram", "a bins weights", may_raise=True),
    **_rules("np", "histogram2d", "x y weights", may_raise=True),
    **_rules("np", "unwrap i0 sinc cross gradient trapezoid vander", "p x y a b f"),
    **_rules("np", "packbits unpackbits", "a"),
    **_rules("np", f"{_REDUCTIONS} ptp nansum nanprod nanmean nanvar nanstd", "a where"),
    **_rules("np", "nanmax nanmin nancumsum nancumprod", "a where"),
    **_rules("np", "nanargmax nanargmin average", "a weights", may_raise=True),
    **_rules("np.fft", "fft ifft rfft irfft", "a", takes_out=True),
    **_rules("np.fft", "hfft ihfft fft2 ifft2 fftn ifftn rfft2 irfft2 rfftn irfftn", "a"),
    **_rules("np.fft", "fftshift ifftshift", "x"),
    **_rules("np.linalg", "det slogdet", "a"),
    **_rules("np.linalg", "solve inv pinv cholesky qr svd eigh eigvalsh", "a b", may_raise=True),
    **_rules("np.linalg", "svdvals cond norm matrix_norm matrix_rank", "x A", may_raise=True),
    **_rules("np", "pad", "array"),
    **_rules("scipy.fft", "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 fftn ifftn", "x"),
    **_rules("scipy.fft", "rfftn irfftn dct idct dst idst dctn idctn", "x"),
    **_rules("scipy.linalg", "solve solve_triangular inv det cholesky", "a b", may_raise=True),
    **_rules("scipy.linalg", "solve_banded expm lu_factor qr svd", "a ab b A", may_raise=True),
}
"""Those whose results' shapes and dtypes follow from their operands'."""

SCIPY_MODULES = ("scipy.fft", "scipy.linalg")

HOST_METHODS = f"argsort argpartition searchsorted {_REDUCTIONS}".split()
"""Methods that take the same arguments as the function of that name."""

_OF_VALUES = (
    "np.nonzero np.flatnonzero np.argwhere np.where np.compress np.extract np.repeat np.bincount"
    " np.unique np.unique_all np.unique_counts np.unique_inverse np.unique_values np.union1d"
    " np.intersect1d np.setdiff1d np.setxor1d np.delete np.insert np.allclose np.array_equal"
    " np.array_equiv np.polyfit np.roots np.linalg.eig np.linalg.eigvals np.linalg.lstsq"
    " ndarray.nonzero ndarray.compress ndarray.repeat ndarray.item ndarray.tolist ndarray.tobytes"
)
OF_VALUES = _OF_VALUES.split()
"""Those whose results' shapes or dtypes depend on values, or that give Python's own objects."""
