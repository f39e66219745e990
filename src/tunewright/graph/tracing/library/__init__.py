"""NumPy functions that are compositions of simpler ones. Each topic is loaded on its first use."""

from __future__ import annotations

import importlib
import sys
from functools import partial
from typing import Any

import numpy as np

from tunewright.graph.tracing.registry import HANDLERS, dispatch


def _names(owner: str, names: str) -> list[str]:
    return [f"{owner}.{name}" for name in names.split()]


CREATORS = frozenset(_names("np", "arange linspace eye identity indices tri"))
"""They are traced even when they are given no array."""

INLINED = [
    *_names("np", "stack hstack vstack dstack column_stack unstack"),
    *_names("np", "split array_split hsplit vsplit dsplit atleast_1d atleast_2d atleast_3d"),
    *_names("np", "fliplr flipud rot90 tensordot diff gradient trapezoid polyval sinc isclose"),
    *_names("np.linalg", "matmul outer tensordot matrix_transpose trace diagonal cross"),
    *_names("np.linalg", "multi_dot matrix_power"),
    *_names("np.fft", "fftshift ifftshift"),
    *_names("np", "isposinf isneginf"),
]

_SCIPY_FUNCTIONS = ("softmax", "log_softmax", "logsumexp")

TOPICS = {
    "inlined": INLINED,
    "creation": [*CREATORS, "np.meshgrid", "np.mgrid", "np.ogrid"],
    "joining": [*_names("np", "concatenate append block pad roll r_ c_"), "library.__nested__"],
    "rearranging": [
        *_names("np", "repeat tile triu tril diag diagonal trace broadcast_arrays"),
        *_names("ndarray", "repeat diagonal trace"),
        "np.lib.stride_tricks.sliding_window_view",
    ],
    "einsum": ["np.einsum"],
    "products": [*_names("np", "inner kron cross convolve correlate"), "ufunc.outer"],
    "scans": [
        *_names("np", "cumsum cumprod nancumsum nancumprod"),
        *_names("ndarray", "cumsum cumprod"),
        "ufunc.accumulate",
    ],
    "statistics": [
        *_names("np", "average cov corrcoef ptp"),
        *_names("np.linalg", "norm vector_norm matrix_norm"),
    ],
    "missing": _names("np", "nansum nanprod nanmax nanmin nanmean nanvar nanstd nan_to_num select"),
    "special": _names("scipy.special", f"{' '.join(_SCIPY_FUNCTIONS)} logit xlogy xlog1py"),
}

INDEXING = {
    "access.indexing": _names("ndarray", "__getitem__ __setitem__"),
    "calls.index_functions": [
        *_names("np", "take take_along_axis put put_along_axis putmask ix_ choose"),
        *_names("np", "copyto fill_diagonal"),
        *_names("ndarray", "take put fill choose"),
    ],
    "calls.accumulations": ["ufunc.at", "np.bincount"],
}
"""Modules of the package above, which a plain formula does not need either."""


def _load_and_call(module: str, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Loading the module puts the real handler in this one's place."""
    importlib.import_module(module, __name__)
    return dispatch(name, *args, **kwargs)


for _dots, _table in ((".", TOPICS), ("..", INDEXING)):
    for _topic, _traced in _table.items():
        HANDLERS.update({name: partial(_load_and_call, _dots + _topic, name) for name in _traced})


class _Indexed:
    """Stands in for an object of NumPy's that is indexed in place of being called."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getitem__(self, key: Any) -> Any:
        return dispatch(self._name, key)


STAND_INS = {id(getattr(np, n)): _Indexed(f"np.{n}") for n in ("mgrid", "ogrid", "r_", "c_")}


def scipy_name(function: Any) -> str | None:
    """The name under which one of SciPy's Python functions is traced, if it is."""
    home = sys.modules.get("scipy.special")
    for name in _SCIPY_FUNCTIONS if home else ():
        if getattr(home, name, None) is function:
            return f"scipy.special.{name}"
    return None
