"""The programs, with their inputs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.functions.programs import in_numpy as programs
from benchmarks.functions.workload import Input, Workload, normal, uniform


def _program(formula: Callable[..., np.ndarray], dtype: str, *inputs: Input) -> Workload:
    return Workload(formula.__name__.replace("_", "-"), formula, inputs, dtype)


def _picture(*shape: int) -> Input:
    return lambda rng: rng.normal(120, 35, shape).clip(0, 255).astype(np.uint8)


def _coin_tosses(size: int) -> Input:
    return lambda rng: rng.random(size).round()


def _noise(size: int) -> Input:
    return lambda rng: rng.normal(size=2 * size).view(np.complex128)


_OPTIONS = [uniform(1_000_003, *ends) for ends in ((50, 150), (50, 150), (0.1, 3), (0.1, 0.6))]
_FIELDS = (uniform((385, 641), 0.5, 1), uniform((385, 641), 0, 0.25))
_MIXTURE = (normal(60_013, 13), normal(7, 13), uniform((7, 13), 0.5, 2))

PROGRAMS = (
    _program(programs.black_scholes, "float64", *_OPTIONS),
    _program(programs.asian_option, "float64", normal(20_011, 253)),
    _program(programs.correlation, "float64", normal(5003, 301)),
    _program(programs.logistic_descent, "float64", normal(100_003, 37), _coin_tosses(100_003)),
    _program(programs.sobel, "float32", _picture(1081, 1921, 3)),
    replace(_program(programs.equalise, "float64", _picture(2161, 3841)), result_dtype="uint8"),
    _program(programs.heat, "float64", uniform((513, 771), 0, 1)),
    _program(programs.gray_scott, "float32", *_FIELDS),
    _program(programs.lloyd, "float64", normal(100_003, 5), normal(11, 5)),
    _program(programs.mixture_means, "float32", *_MIXTURE),
    _program(programs.fir_envelope, "float32", normal(2_000_003), normal(31)),
    _program(programs.fm_demodulate, "float64", _noise(1_000_003)),
)
