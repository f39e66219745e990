"""Options that aim any tests at another target: `pytest -p tests.platforms.plugin`."""

import zlib
from dataclasses import replace

import pytest

from tests.platforms import elsewhere


def pytest_addoption(parser):
    group = parser.getgroup("targets")
    group.addoption("--cpu-target", help="the setting cpu_target, for all tests")
    group.addoption("--also-compile", help="compile each CPU kernel for this target too")
    group.addoption("--like", choices=elsewhere.MISSING, help="hide what this system lacks")
    group.addoption("--one-in", type=int, default=1, help="run a fixed sample of the tests")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    if system := early_config.known_args_namespace.like:
        elsewhere.pretend(system)


@pytest.hookimpl(trylast=True)  # After the settings have been cleared.
def pytest_configure(config):
    from tunewright.support import settings

    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    if target := config.getoption("cpu_target"):
        patch.setenv("TUNEWRIGHT_CPU_TARGET", target)
        settings.reload()
    if target := config.getoption("also_compile"):
        _also_compile(patch, target)


def _also_compile(patch, target):
    from tunewright.backends.cpu.backend import CpuBackend
    from tunewright.backends.cpu.targets import TARGETS

    compile_one = CpuBackend.compile

    def compile_both(backend, request):
        compiled = compile_one(backend, request)
        other = replace(backend, instructions=TARGETS[target], blas=False)
        options = other.candidates(request.definition)[0].options
        assert compile_one(other, request._replace(options=options)).payload
        return compiled

    patch.setattr(CpuBackend, "compile", compile_both)


def pytest_collection_modifyitems(config, items):
    step = config.getoption("one_in")
    left_out = {item for item in items if zlib.crc32(item.nodeid.encode()) % step}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]
