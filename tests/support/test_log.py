import logging

import pytest

from tunewright.support import settings
from tunewright.support.log import log_compilation, log_stage


def unwanted():
    pytest.fail("text was built though nobody reads it")


def test_off_is_silent(caplog):
    log_compilation("f", "id", "llvm", unwanted, 0.1)
    log_stage("f", "fold", unwanted)
    assert not caplog.records


def test_basic_is_one_short_line(caplog, capsys):
    with settings.override(log="basic"):
        log_compilation("head\n" + "x" * 500 + "tail", "a" * 64, "llvm", unwanted, 0.0123)
    [line] = caplog.messages
    assert line.startswith("compiled head x") and "tail" in line and "12.3 ms" in line
    assert len(line) < 120 and not capsys.readouterr().err


def test_full_fences_the_source_between_markers(caplog):
    with settings.override(log="full"):
        log_compilation("f", "a" * 64, "llvm", lambda: "ret ; ```", 0.1)
    lines = caplog.messages[0].splitlines()
    assert lines[:3] == ["[START_KERNEL_COMPILATION]", "name: f", "id: " + "a" * 64]
    assert lines[-4:] == ["````llvm", "ret ; ```", "````", "[END_KERNEL_COMPILATION]"]


def test_without_a_handler_it_goes_to_stderr(capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger("tunewright"), "propagate", False)
    with settings.override(dump_ir=True):
        log_stage("f", "fold", lambda: "body")
    assert capsys.readouterr().err == "tunewright: f after fold\n```\nbody\n```\n"
