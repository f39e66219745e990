from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tunewright import BoundsError, CompileError, DeviceError
from tunewright.backends.gpu import mailbox
from tunewright.backends.webgpu import adapter, host
from tunewright.ir.dtypes import INT32, INT64
from tunewright.ir.nodes import Fail, Print, Value

SMALL = replace(adapter.portable(), binding_size=4096, buffer_size=8192, groups_per_axis=7)


def test_every_group_runs_once_however_the_grid_is_folded(shader, upload):
    with adapter.restricted(SMALL):
        counts, _ = upload(np.zeros(130, np.int32))
        probe = shader([counts], {0: "add"})
        probe.run(f"_ = {probe.interface.atomic('add', *probe.at(0, 'i'), '1')};", groups=121)
    assert np.asarray(counts).tolist() == [1] * 121 + [0] * 9


def test_groups_whose_scratch_does_not_fit_at_once_each_get_their_own(shader, upload):
    with adapter.restricted(SMALL):
        out, _ = upload(np.zeros(100 * 32, np.int32))
        probe = shader([out, np.int64(16)], {0: None})
        interface = probe.interface
        scratch = interface.scratch(INT32, [2, probe.parameters[1]])
        put = interface.store(scratch, interface.offset(scratch, ["i32(thread)"]), "i")
        got = interface.load(scratch, interface.offset(scratch, ["31 - i32(thread)"]))
        probe.run(f"{put} storageBarrier(); {probe.store(0, got, 'i')}", groups=100, threads=32)
    assert_array_equal(np.asarray(out), np.arange(3200).reshape(100, 32)[:, ::-1].ravel())


def test_an_index_past_its_bound_is_refused(shader, upload):
    probe = shader([upload(np.zeros(1, np.int32))[0], np.int64(1 << 31)], {0: None})
    with pytest.raises(DeviceError, match="2,147,483,648 is too large"):
        probe.run(probe.store(0, probe.interface.index(probe.parameters[1]), "0"))


def test_one_failure_is_reported_with_its_own_operands(shader):
    number = Value("bound", (), INT64)
    failure = Fail("bounds", ("", " and ", ""), (number, number))
    probe, table = shader([], {}, [failure]), [mailbox.describe(failure)]
    post = mailbox.fresh(host.memory(), table)
    probe.run(probe.interface.fail(1, [("i + 1", INT32), ("-i - 1", INT32)]), 8, 64, post)
    with pytest.raises(BoundsError, match=r"^(\d+) and -\1$"):
        mailbox.deliver(post, table)


def test_prints_that_do_not_fit_are_left_out_whole(shader, capsys):
    message = Print(("group ", "\n"), (Value("bound", (), INT64),))
    probe, table = shader([], {}, [message]), [mailbox.describe(message)]
    post, interface = mailbox.fresh(host.memory(), table), probe.interface
    reserve = interface.reserve_print(1, f"select(2, {mailbox.PRINT_WORDS}, i == 1)")
    put = interface.print_item("at", "i", INT32)
    body = f"for (var i = 0; i < 3; i++) {{ let at = {reserve}; {put} }}"
    probe.run(body, mailbox=post)
    with pytest.warns(RuntimeWarning, match="left out"):
        mailbox.deliver(post, table)
    assert capsys.readouterr().out == "group 0\n"


def test_a_loop_that_the_driver_cuts_short_is_never_silent(shader, upload):
    out, _ = upload(np.zeros(1, np.uint32))

    def count_to(turns):
        probe = shader([out, np.uint32(turns)], {0: None})
        end = probe.interface.scalar(probe.parameters[1])
        probe.run(f"var n = 0u; while n < {end} {{ n++; }} {probe.store(0, 'n', '0')}")
        return np.asarray(out)[0]

    try:
        assert count_to(70_000) == 70_000
    except DeviceError as error:
        assert adapter.present().loop_limit and "probe was cut short" in str(error)
    assert count_to(60_000) == 60_000


def test_a_shader_that_the_driver_rejects_is_a_compile_error(shader, capfd):
    with pytest.raises(CompileError, match=r"(?s)rejects probe.*nonsense"):
        shader([], {}).run("let x = nonsense;")
    assert capfd.readouterr().err == ""
