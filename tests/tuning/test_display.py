"""The progress display, on an injected clock."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tunewright.tuning.display import Display
from tunewright.tuning.progress import Event

ERASE_LINE, HIDE_CURSOR, SHOW_CURSOR = "\x1b[2K", "\x1b[?25l", "\x1b[?25h"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def drawn(monkeypatch):
    """What a stream shows of tunings, each given as its name, start and length in seconds."""
    monkeypatch.setenv("TERM", "xterm")

    def draw(stream, *tunings):
        monkeypatch.setattr(sys, "stderr", stream)
        times = (at for _, start, length in tunings for at in (start, *[start + length] * 2))
        display = Display(times.__next__)
        for name, _, _ in tunings:
            display(Event("started", name, "key", 0, 8))
            display(Event("trying", name, "key", 3, 8, "tile[/4]"))
            display(Event("finished", name, "key", 8, 8))
        return "" if stream is None or stream.closed else stream.getvalue()

    return draw


def test_a_long_tuning_is_shown_and_erased(drawn):
    text = drawn(Terminal(), ("[/first]", 0, 0.6))
    assert all(part in text for part in ("Tuning [/first]", "3/8", "tile[/4]"))
    assert text.endswith(ERASE_LINE)
    assert text.rindex(HIDE_CURSOR) < text.index(SHOW_CURSOR) < text.rindex("Tuning")


def test_short_tunings_are_shown_only_if_they_add_up_to_a_wait(drawn):
    assert drawn(Terminal(), ("a", 0, 0.3), ("b", 5, 0.3)) == ""
    text = drawn(Terminal(), ("a", 0, 0.3), ("b", 0.31, 0.3))
    assert "Tuning b" in text and "Tuning a" not in text


def test_a_pipe_or_a_missing_stream_gets_nothing(drawn, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    closed = io.StringIO()
    closed.close()
    for stream in (io.StringIO(), None, closed):
        assert drawn(stream, ("a", 0, 9)) == ""


def test_threads_share_one_display(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", Terminal())
    display = Display(iter(range(10**6)).__next__)

    def tune(name):
        for kind in ("started", *["trying"] * 3, "finished"):
            display(Event(kind, name, "key", 1, 8))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(tune, "abcdefgh"))
    text = sys.stderr.getvalue()
    assert all(f"Tuning {name}" in text for name in "abcdefgh") and text.endswith(ERASE_LINE)


@pytest.mark.parametrize("terminal", [False, True])
def test_any_program_has_it_and_imports_rich_only_to_draw(terminal):
    program = f"""
import io, os, sys
from tunewright.tuning import display, progress
os.environ["TERM"], display._PATIENCE = "xterm", 0
sys.stderr = type("Stream", (io.StringIO,), {{"isatty": lambda self: {terminal}}})()
for kind in ("started", "finished"):
    progress.emit(progress.Event(kind, "f", "key", 0, 8))
print("rich" in sys.modules, "Tuning f" in sys.stderr.getvalue())
"""
    shown = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert shown.split() == [str(terminal)] * 2
