"""`tunewright tune` runs a script as Python would, whatever the script does."""

import json
import os

import pytest

PUBLISH = """
from tunewright.runtime.measuring import reports
def publish():
    reports.publish(reports.FunctionReport("scale", "float32[4]", (), 1000.0, 4000.0, 0.0))
"""


def test_script_is_main_with_its_own_arguments_and_neighbours(cli, script):
    script("VALUE = 7", "app/neighbour.py")
    name = script(
        """
        import pickle, sys, neighbour
        from tunewright.support import settings
        class Point: pass
        pickle.dumps(Point())
        print(__name__, sys.argv, neighbour.VALUE)
        print(settings.current().tune, settings.current().budget)
        """,
        "app/job.py",
    )
    result = cli("tune", "--budget", "0.25", name, "--json", "--help", "--", "a b")
    assert result.stdout.splitlines() == [
        "__main__ ['app/job.py', '--json', '--help', '--', 'a b'] 7",
        "explore 0.25",
    ]


@pytest.mark.parametrize("name", ["[red]missing[/].py", "."])
def test_unreadable_script(cli, name):
    result = cli("tune", name)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"cannot read the script {name}: " in result.stderr


def test_bad_budget_stops_before_the_script(cli, script):
    result = cli("tune", "--budget", "-1", script("print('ran')"))
    assert (result.returncode, result.stdout) == (2, "")
    assert "--budget" in result.stderr


def test_script_without_jit_functions(cli, script):
    result = cli("tune", script("import sys; sys.exit()"))
    assert result.returncode == 0
    assert "called no @tw.jit function" in result.stderr


@pytest.mark.parametrize(
    ("ending", "status", "message"),
    [
        ("raise ValueError('[/bad]')", 1, "ValueError: [/bad]\ntunewright: job.py raised"),
        ("raise SystemExit(3)", 3, "job.py exited with status 3"),
        ("raise SystemExit('no data')", 1, "no data\n"),
        ("raise KeyboardInterrupt", 130, "job.py was interrupted"),
    ],
)
def test_failure_keeps_its_status_and_the_results_so_far(cli, script, ending, status, message):
    result = cli("tune", script(f"{PUBLISH}publish()\n{ending}"))
    assert result.returncode == status
    assert message in result.stderr
    assert "script.py" not in result.stderr
    assert "scale" in result.stdout


def test_syntax_error_names_the_line(cli, script):
    result = cli("tune", script("x = 1\ndef (:\n"))
    assert result.returncode == 1
    assert 'job.py", line 2' in result.stderr


def test_json_is_alone_on_stdout(cli, script):
    noise = """
import atexit, os, subprocess, sys
print("one")
os.write(1, b"two")
subprocess.run([sys.executable, "-c", "print('three')"])
atexit.register(print, "four")
sys.exit(5)
"""
    result = cli("tune", "--json", script(f"{PUBLISH}publish(); publish(){noise}"))
    document = json.loads(result.stdout)
    assert result.returncode == document["exit_status"] == 5
    assert [function["name"] for function in document["functions"]] == ["scale"]
    assert all(word in result.stderr for word in ("one", "two", "three", "four"))


def test_summary_waits_for_threads_and_survives_a_closed_stdout(cli, script):
    rest = """
import concurrent.futures, sys, threading
left_open = concurrent.futures.ThreadPoolExecutor(1)
left_open.submit(int).result()
threading.Timer(0.2, publish).start()
sys.stdout.close()
"""
    result = cli("tune", script(PUBLISH + rest))
    assert result.returncode == 0, result.stderr
    assert "scale" in result.stdout


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_child_prints_no_summary(cli, script):
    result = cli("tune", script(f"{PUBLISH}publish()\nimport os\nif os.fork(): os.wait()"))
    assert result.stdout.count("scale") == 1


def test_a_traceback_has_the_scripts_frames_only(cli, script):
    source = """
    import tunewright as tw
    try:
        tw.jit(3)
    except TypeError:
        tw.jit(lambda x: 1 / x)(0)
    """
    errors = cli("tune", script(source)).stderr
    files = {line.split('"')[1] for line in errors.splitlines() if line.startswith('  File "')}
    assert {os.path.basename(file) for file in files} == {"job.py"}
    assert "jit takes a function" in errors and "ZeroDivisionError" in errors
