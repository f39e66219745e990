import io

from rich.console import Console

from tunewright.cli.progress import ProgressBars
from tunewright.tuning.progress import Event

HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"


def drawn(terminal):
    console = Console(file=io.StringIO(), force_terminal=terminal, force_interactive=terminal)
    bars = ProgressBars(console)
    for name in ("[/first]", "second"):
        bars(Event("started", name, "key", 0, 8))
        bars(Event("trying", name, "key", 3, 8, "tile[/4]"))
        bars(Event("finished", name, "key", 8, 8))
    return console.file.getvalue()


def test_terminal_shows_each_tuning_and_gets_its_cursor_back(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    text = drawn(terminal=True)
    assert all(part in text for part in ("Tuning [/first]", "Tuning second", "3/8", "tile[/4]"))
    assert text.count(HIDE_CURSOR) == text.count(SHOW_CURSOR) == 2


def test_pipe_gets_nothing():
    assert drawn(terminal=False) == ""
