"""The ways from a compiled function to its call. All must come to the same."""

import numpy as np

import tunewright as tw
from tests.fuzz.arrays import made


def _direct(compiled, case, folder):
    return compiled


def _exported(compiled, case, folder):
    """Each call goes through an artifact, unless the function is one that cannot be exported."""

    def call(*arguments):
        try:
            compiled.export(folder / "program.twa", *arguments, append=True)
        except tw.ArtifactError:
            return compiled(*arguments)
        return tw.load(folder / "program.twa", case.device)(*arguments)

    return call


def _inside_jit(kernel, case, folder):
    return tw.jit(lambda *arguments: kernel(*arguments), device=case.device)


def _through_a_ring(compiled, case, folder):
    def call(*arguments):
        with tw.Megakernel([compiled], device=case.device) as ring:
            return ring.submit(compiled, *arguments).result()

    return call


def _resident(kernel, case, folder):
    def call(*arguments):
        moved = [tw.to_device(x, case.device) if type(x) is np.ndarray else x for x in arguments]
        kernel(*moved)
        for ours, theirs in zip(arguments, moved, strict=True):
            if type(ours) is np.ndarray and ours.flags.writeable:
                ours[...] = np.asarray(theirs)

    return call


def _tuned(compiled, case, folder):
    """The tuner checks each candidate itself, and must find none wrong."""
    record = compiled.tune(*made(case.arguments), budget=0.3)
    wrong = [each for each in record.benchmarks if each.status not in ("ok", "skipped")]
    assert not wrong, f"a candidate is {wrong[0].status}\n{record.summary()}"
    return compiled


def _also_elsewhere(compiled, case, folder):
    """Compiles it for a processor that need not be here, and describes the plan."""
    arguments = made(case.arguments)
    if case.front == "kernel":
        assert tw.kernel(compiled, mode=case.mode).compile(*arguments, target="cpu:neon").source
    else:
        plan = compiled.plan(*arguments, target="cpu:neon")
        assert str(plan) and plan._repr_html_()
        assert all(kernel.compile().source for kernel in plan.kernels)
    return compiled


ROUTES = {
    "direct": _direct,
    "exported": _exported,
    "inside jit": _inside_jit,
    "ring": _through_a_ring,
    "resident": _resident,
    "tuned": _tuned,
    "also elsewhere": _also_elsewhere,
}


def routes_for(case):
    """Those beside the direct one that the manual promises for such a case."""
    is_kernel, is_gpu = case.front == "kernel", case.device not in ("cpu", "interpreter")
    offered = {
        "exported": case.device != "interpreter",
        "inside jit": is_kernel,
        "ring": case.device == "cpu" and case.mode != "validate",
        "resident": is_kernel and is_gpu,
        "tuned": case.device == "cpu" and case.mode != "validate" and not case.candidate,
        "also elsewhere": case.device == "cpu",
    }
    return [name for name, is_offered in offered.items() if is_offered]
