"""Functions and kernels in other processes."""

import collections
import pickle
import subprocess
import sys

import cloudpickle
import dask.array
import numpy as np
import pytest

import tunewright as tw

DEFINITIONS = """
import numpy as np, tunewright as tw

def bent(v):
    return v * SLOPE

SLOPE = 3

@tw.kernel
def scale(x, out, shift: tw.Const = 1):
    for i in tw.tiles(x.shape[0]):
        out[i] = bent(x[i]) + shift

@tw.jit(strict=True)
def whole(x, depth=1):
    out = np.empty_like(x)
    scale(x, out)
    return whole(out, depth - 1) if depth else out

def by_kernel(x):
    scale(x, out := np.empty_like(x))
    return out
"""
USES = """
if __name__ == "__main__":
    import copy, multiprocessing, pickle
    import dask.array, distributed, joblib

    x = np.arange(8.0)
    expected = [list(x * 9 + 4), list(x * 3 + 1)]
    functions = whole, by_kernel
    assert [list(f(x)) for f in functions] == expected
    assert pickle.loads(pickle.dumps(whole)) is whole and copy.deepcopy(scale) is scale
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert [list(pool.apply(f, (x,))) for f in functions] == expected
    results = joblib.Parallel(2)(joblib.delayed(f)(x) for f in functions)
    assert list(map(list, results)) == expected
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, **local) as cluster, distributed.Client(cluster):
        blocks = dask.array.from_array(x, chunks=4)
        assert [list(blocks.map_blocks(f).compute()) for f in functions] == expected
"""


def python(*arguments, cwd):
    command = [sys.executable, "-W", "ignore::ResourceWarning", *arguments]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_scripts_functions_work_in_dask_joblib_and_multiprocessing(tmp_path):
    (tmp_path / "job.py").write_text(DEFINITIONS + USES)
    python("job.py", cwd=tmp_path)


@pytest.mark.parametrize(
    "sender",
    [
        DEFINITIONS,
        "import own, cloudpickle; cloudpickle.register_pickle_by_value(own); whole = own.whole",
    ],
    ids=["script", "module by value"],
)
def test_the_receiver_needs_no_source(tmp_path, sender):
    (tmp_path / "own.py").write_text(DEFINITIONS)
    saving = "\nimport cloudpickle; open('sent', 'wb').write(cloudpickle.dumps(whole))"
    (tmp_path / "job.py").write_text(sender + saving)
    python("-B", "job.py", cwd=tmp_path)
    (tmp_path / "own.py").unlink()
    (tmp_path / "job.py").write_text("something = 'else'")
    whole = pickle.loads((tmp_path / "sent").read_bytes())
    assert list(whole(np.arange(3.0))) == [4, 13, 22]
    assert list(pickle.loads(cloudpickle.dumps(whole))(np.ones(1))) == [13]
    assert whole.__wrapped__.__code__.co_filename.startswith(str(tmp_path))


def test_dask_tells_closures_apart_and_knows_each_again():
    def times(factor):
        return tw.jit(lambda x: x * factor, strict=True)

    blocks, (two, three) = dask.array.arange(8.0, chunks=2), map(times, (2, 3))
    assert blocks.map_blocks(two).name == blocks.map_blocks(two).name
    total = blocks.map_blocks(two) + blocks.map_blocks(three)
    assert list(total.compute(scheduler="threads")) == list(np.arange(8.0) * 5)


def test_closures_keep_their_options_and_their_pinned_candidate():
    factor = 2

    @tw.kernel(mode="validate")
    def scaled(x):
        for i in tw.tiles(x.shape[0]):
            x[i] *= factor

    x = np.ones(5000)
    pinned = scaled.using(scaled.candidates(x)[-1])
    copy = pickle.loads(cloudpickle.dumps(pinned))
    copy(x)
    assert (x == 2).all() and copy.compile(x).id == pinned.compile(x).id
    function = tw.jit(lambda x: x * factor + 1, strategy="unfused-baseline")
    assert pickle.loads(cloudpickle.dumps(function)).plan(x).strategy == "unfused-baseline"


@tw.kernel
def halve(x):
    for i in tw.tiles(x.shape[0]):
        x[i] /= 2


def test_a_modules_kernel_keeps_its_pinned_candidate_under_plain_pickle():
    x = np.ones(5000)
    pinned = halve.using(halve.candidates(x)[-1])
    copy = pickle.loads(pickle.dumps(pinned))
    copy(x)
    assert (x == 0.5).all() and copy._options == pinned._options != halve._options


def test_a_named_tuple_that_came_by_value_is_compiled(tmp_path):
    Pair = collections.namedtuple("Pair", "left right")
    (tmp_path / "pair").write_bytes(cloudpickle.dumps(Pair(np.ones(3), np.ones(3))))
    program = """
import pickle, tunewright as tw
pair = pickle.load(open("pair", "rb"))
assert tw.jit(lambda p: (p.left + p.right).sum(), strict=True)(pair) == 6
"""
    python("-c", program, cwd=tmp_path)
