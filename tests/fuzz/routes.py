"""The ways from a compiled function to its call. All must come to the same."""

import numpy as np

import tunewright as tw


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


ROUTES = {
    "direct": _direct,
    "exported": _exported,
    "inside jit": _inside_jit,
    "ring": _through_a_ring,
    "resident": _resident,
}


def routes_for(case):
    """Those beside the direct one that the manual promises for such a case."""
    is_kernel, is_gpu = case.front == "kernel", case.device not in ("cpu", "interpreter")
    offered = {
        "exported": case.device != "interpreter",
        "inside jit": is_kernel,
        "ring": case.device == "cpu" and case.mode != "validate",
        "resident": is_kernel and is_gpu,
    }
    return [name for name, is_offered in offered.items() if is_offered]
