"""Reports of compilations, through the logger "tunewright". Text is built only when asked for."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable

from tunewright.support import settings

_LONGEST_NAME = 60
_SHORT_ID = 12


def log_compilation(
    name: str, kernel_id: str, language: str, source: Callable[[], str], seconds: float
) -> None:
    level = settings.current().log
    if level == "off":
        return
    took = f"{seconds * 1e3:.1f} ms"
    if level == "basic":
        _emit(f"compiled {_shorten(name)} [{kernel_id[:_SHORT_ID]}] to {language} in {took}")
    else:
        lines = [f"name: {name}", f"id: {kernel_id}", f"time: {took}", _fence(source(), language)]
        _emit("\n".join(["[START_KERNEL_COMPILATION]", *lines, "[END_KERNEL_COMPILATION]"]))


def log_stage(name: str, stage: str, text: Callable[[], str]) -> None:
    """Show a kernel as it leaves one stage of the compiler, if `dump_ir` is on."""
    if settings.current().dump_ir:
        _emit(f"{name} after {stage}\n{_fence(text(), '')}")


def _shorten(name: str) -> str:
    name = " ".join(name.split())
    if len(name) <= _LONGEST_NAME:
        return name
    half = (_LONGEST_NAME - 3) // 2
    return f"{name[:half]}...{name[-half:]}"


def _fence(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _emit(message: str) -> None:
    import logging

    logger = logging.getLogger("tunewright")
    # The setting is the request to log, so the root logger's default level must not hide it.
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)
    if logger.hasHandlers():
        logger.info("%s", message)
    elif logger.isEnabledFor(logging.INFO):
        print(f"tunewright: {message}", file=sys.stderr)
