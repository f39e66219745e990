"""`tunewright tune --scheduler`, on clusters of real processes that listen on loopback."""

import itertools
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import distributed
import pytest

import tunewright as tw
from tunewright.integrations.dask import spreading
from tunewright.integrations.dask.jobs import Collector
from tunewright.tuning import offers
from tunewright.tuning.records import archive

pytestmark = pytest.mark.slow
HOME = os.getpid()
PRIVATE = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def cluster(folder, *workers):
    """Each worker is given as its host and its threads. A host has its own temporary folder."""
    processes = []

    def start(module, *arguments, **env):
        command = [sys.executable, "-m", f"distributed.cli.dask_{module}", *PRIVATE, *arguments]
        quiet = {"stderr": subprocess.DEVNULL, "cwd": folder / "elsewhere"}
        processes.append(subprocess.Popen(command, env=os.environ | env, **quiet))

    (folder / "elsewhere").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"tcp://127.0.0.1:{spare.getsockname()[1]}"
    try:
        start("scheduler", "--host", address)
        for host, threads in workers:
            (folder / host).mkdir(exist_ok=True)
            own = {"TUNEWRIGHT_THREADS": str(threads), "TMPDIR": str(folder / host)}
            start("worker", address, "--host", host, "--no-nanny", "--nthreads", "2", **own)
        with distributed.Client(address, set_as_default=False, timeout=90) as client:
            if workers:
                client.wait_for_workers(len(workers), timeout=90)
            yield address, client, processes[0]
    finally:
        for process in processes:
            process.kill()
            process.wait()


JOB = """
    import numpy as np, tunewright as tw
    from beside import bent

    @tw.jit(strict=True)
    def norms(x):
        return np.sqrt(bent(x).sum(axis=1))

    @tw.kernel
    def squares(x, out):
        for i in tw.tiles(x.shape[0]):
            out[i] = bent(x[i])

    def slow(n):
        return sum(range(n)) * 0

    zero = tw.autotune([slow, lambda n: 0], name="zero")
    x = np.ones((300, 400), np.float32)[:, ::2]
    norms(x), norms(x), squares(x[0], np.empty(200, np.float32)), zero(20_000)
    print(tw.stats().trials)
"""


def test_each_key_is_tuned_once_on_each_kind_of_machine(cli, script, tmp_path):
    job = script(JOB)
    script("def bent(x):\n    return x * x", "beside.py")
    tune = "tune", "--budget", 1, "--scheduler"
    with cluster(tmp_path, *[("127.0.0.1", threads) for threads in (1, 1, 3)]) as (address, *_):
        done = cli(*tune, address, "--json", job)
        assert done.returncode == 0, done.stderr
        again = cli(*tune, address, job)
    jobs = json.loads(done.stdout)["jobs"]
    tuned = sorted((each["function"], "; 3 threads" in each["environment"]) for each in jobs)
    assert tuned == list(itertools.product(["norms", "squares", "zero"], [False, True]))
    assert all(each["record"]["source"] == "measured" for each in jobs)
    assert again.stdout.count("(cached)") >= 2 and "; 3 threads" in again.stdout

    for threads in ("1", "3"):  # A machine of either kind finds nothing left to measure.
        here = cli("tune", job, TUNEWRIGHT_THREADS=threads)
        assert here.stdout.startswith("0\n"), here.stdout


def collected(folder, candidate, count):
    collector = Collector(folder, folder)
    function = tw.autotune([candidate], key=lambda n: n, warmup=0, samples=1, name="probe")
    with offers.taken_by(collector.take), tw.settings(budget=0.05):
        for number in range(count):
            function(number)
    return collector.jobs


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a second loopback address")
def test_hosts_work_at_once_and_each_on_one_job(tmp_path, empty_cache):
    def logged(number, log=str(tmp_path / "log"), home=HOME):
        if os.getpid() != home:
            began = time.monotonic()
            time.sleep(0.3)
            with open(log, "a") as file:
                print(json.dumps([os.environ["TMPDIR"], began, time.monotonic()]), file=file)

    hosts = [("127.0.0.1", 1), ("127.0.0.2", 1)] * 2
    with cluster(tmp_path, *hosts) as (_, client, _):
        outcomes = list(spreading.spread(client, collected(tmp_path, logged, 8)))
    assert [each.problem for each in outcomes] == [None] * 8 and len(archive.all_records()) == 8
    runs = map(json.loads, (tmp_path / "log").read_text().splitlines())
    overlapping = [(a, b) for a, b in itertools.combinations(runs, 2) if a[1] < b[2] > b[1] < a[2]]
    assert overlapping and all(a[0] != b[0] for a, b in overlapping)


def test_a_killed_worker_and_a_failing_job_cost_no_other(tmp_path, empty_cache):
    def fatal(number, mark=str(tmp_path / "killed"), home=HOME):
        if os.getpid() != home and number == 1 and not os.path.exists(mark):
            os.mkdir(mark)
            os.kill(os.getpid(), 9)
        if os.getpid() != home and number == 2:
            raise ValueError("not on a worker")

    with cluster(tmp_path, *[("127.0.0.1", 1)] * 2) as (_, client, _):
        outcomes = list(spreading.spread(client, collected(tmp_path, fatal, 4)))
        assert len(client.nthreads()) == 1
    (problem,) = [each.problem for each in outcomes if each.problem]
    assert "not on a worker" in problem and len(outcomes) == 4
    assert len(archive.all_records()) == 3


def test_a_job_that_kills_every_worker_is_given_up(tmp_path, empty_cache):
    def fatal(number, home=HOME):
        if os.getpid() != home:
            os.kill(os.getpid(), 9)

    jobs = collected(tmp_path, fatal, 1)
    with cluster(tmp_path, *[("127.0.0.1", 1)] * 4) as (_, client, _):
        (outcome,) = spreading.spread(client, jobs)
        assert "3 workers were lost" in outcome.problem
        for _ in range(2):  # The last of its kind is lost, and then there is none to begin with.
            (outcome,) = spreading.spread(client, jobs, patience=0.3)
            assert "no worker" in outcome.problem


def test_records_outlive_the_scheduler(tmp_path, empty_cache):
    with cluster(tmp_path, ("127.0.0.1", 1)) as (_, client, scheduler):
        outcomes = spreading.spread(client, collected(tmp_path, lambda n: n, 3))
        assert next(outcomes).record
        scheduler.kill()
        problems = [each.problem for each in outcomes]
    assert len(problems) == 2 and all("connection to the cluster failed" in p for p in problems)
    assert len(archive.all_records()) == 1


def test_a_bad_address_stops_the_command_before_the_script(cli, script):
    job = script("print('ran')")
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))  # It is ours, and nothing listens on it.
        deaf = f"tcp://127.0.0.1:{own.getsockname()[1]}"
        for address in (deaf, "nonsense://127.0.0.1", ""):
            quick = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "0.3s"}
            done = cli("tune", "--scheduler", address, job, **quick)
            assert done.returncode and not done.stdout
            assert done.stderr.startswith("tunewright: ") and "scheduler" in done.stderr
