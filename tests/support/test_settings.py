import threading

import pytest

from tunewright.support import settings
from tunewright.support.errors import ConfigError


@pytest.fixture
def project(tmp_path):
    """A working folder, with no setting in the environment."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        patch.delenv("TUNEWRIGHT_TUNE")
        patch.delenv("TUNEWRIGHT_CACHE_DIR")
        yield tmp_path, patch
    settings.reload()


def test_override_beats_environment_beats_file(project):
    folder, patch = project
    (folder / "tunewright.toml").write_text('threads = 3\nlog = "full"\nbudget = 7')
    patch.setenv("TUNEWRIGHT_THREADS", "5")
    patch.setenv("TUNEWRIGHT_LOG", " Basic ")
    patch.setenv("TUNEWRIGHT_BUDGET", "")
    settings.reload()
    with settings.override(threads=None) as now:
        assert (now.threads, now.log, now.budget, now.tune) == (None, "basic", 7.0, "auto")
    assert settings.current().threads == 5


def test_nearest_file_with_settings_wins_and_anchors_paths(project):
    folder, patch = project
    (folder / "tunewright.toml").write_text("threads = 3")
    inner = folder / "a" / "b"
    inner.mkdir(parents=True)
    (inner.parent / "pyproject.toml").write_text('[tool.tunewright]\ncache-dir = "kept"')
    (inner / "pyproject.toml").write_text('[project\ndependencies = ["tunewright"]')
    patch.chdir(inner)
    assert settings.reload() == settings.Settings(cache_dir=inner.parent / "kept")


@pytest.mark.parametrize("name", ["tunewright.toml", "pyproject.toml"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(project, name, encoding, newline):
    lines = ["[tool.tunewright]", "# café", 'Tune = "Cache_Only"', 'blas = "No"', ""]
    (project[0] / name).write_bytes(newline.join(lines).encode(encoding))
    assert settings.reload() == settings.Settings(tune="cache-only", blas=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("thread = 2", "unknown setting 'thread'; the nearest valid choice is 'threads'"),
        ('tune = "explor"', "tune cannot be 'explor'; the nearest valid choice is 'explore'"),
        ("gear = 3\nformat = 2", "it has format 2, which needs a newer Tunewright"),
        ("format = true", "format must be 1, not 'true'"),
        ("threads = 0", "threads cannot be 0"),
        ("threads = 1.5", "threads cannot be 1.5"),
        ("threads = true", "threads cannot be True"),
        ("budget = nan", "budget cannot be nan"),
        ("blas = 2", "blas cannot be 2"),
        ('cache_dir = "C:\\temp"', "control character"),
        ("blas = true\ntune = off\n", "not valid TOML.*line 2.*'tune = off'"),
        ("blas = true\nBLAS = false", "blas is set twice"),
    ],
)
def test_errors_name_the_file_and_the_cause(project, text, message):
    (project[0] / "tunewright.toml").write_text(text)
    with pytest.raises(ConfigError, match=rf"tunewright\.toml: .*{message}"):
        settings.reload()


def test_errors_name_the_variable(project):
    project[1].setenv("TUNEWRIGHT_CPU_TARGET", "avx-512")
    with pytest.raises(ConfigError, match=r"TUNEWRIGHT_CPU_TARGET: .*choice is 'avx512'"):
        settings.reload()


def test_a_bad_override_changes_nothing():
    before = settings.current()
    with pytest.raises(ConfigError, match="'log'"), settings.override(threads=3, logs="full"):
        pass
    assert settings.current() is before


def test_a_watch_holds_exactly_while_settings_are_equal():
    outer = settings.watch()
    with settings.override(threads=3):
        inner = settings.watch()
        assert not outer.holds()
    assert outer.holds() and not inner.holds()
    with settings.override(threads="3"):
        assert inner.holds()


def test_blocks_of_two_threads_may_end_in_any_order():
    before = settings.current()
    entered, release = threading.Event(), threading.Event()

    def other():
        with settings.override(threads=7):
            entered.set()
            release.wait()

    thread = threading.Thread(target=other)
    with settings.override(blas=False):
        thread.start()
        entered.wait()
    during = settings.current()
    release.set()
    thread.join()
    assert (during.blas, during.threads) == (True, 7)
    assert settings.current() is before
