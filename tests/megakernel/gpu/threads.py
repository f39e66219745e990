"""A stand-in for a GPU on which resident groups really run at once, as threads of the CPU."""

import threading
from dataclasses import dataclass

from tests.stand_in import StandInBackend, StandInKernel, StandInMemory
from tunewright.backends.records import Geometry, Options
from tunewright.ir.passes.bounds_checks import insert_bounds_checks
from tunewright.ir.passes.lanes import points_to_lanes
from tunewright.ir.passes.tile_sizes import set_tile_sizes
from tunewright.runtime import devices

GROUPS = 3


class Memory(StandInMemory):
    surely_resident, patience = GROUPS, 2000

    def shared_with_host(self, size):
        buffer = self.allocate(size)
        buffer.data[:] = 0
        return buffer, buffer.data

    def side_stream(self):
        return Stream(self)


class Stream:
    def __init__(self, memory):
        self.memory, self.thread = memory, threading.Thread()

    def launch(self, kernel, arguments):
        self.thread = threading.Thread(target=self.memory.run, args=([(kernel, arguments)],))
        self.thread.start()

    def is_idle(self):
        return not self.thread.is_alive()

    def finish_others(self):
        pass


@dataclass(frozen=True)
class OnThreads:
    native: object

    def launch(self, arguments, threads):
        self.native.launch(arguments, GROUPS)


class Backend(StandInBackend):
    has_pointers = True

    def inlinable(self, request):
        checked = insert_bounds_checks(request.definition)
        return points_to_lanes(set_tile_sizes(checked, request.options.geometry.tile))

    def ring_options(self, threads):
        return Options(Geometry((), GROUPS))

    def compile(self, request):
        is_ring = request.definition.name == "ring"
        return (devices.backend_for("cpu") if is_ring else super()).compile(request)

    def load(self, compiled):
        if compiled.debug_name != "ring":
            return super().load(compiled)
        return StandInKernel(OnThreads(devices.backend_for("cpu").load(compiled)))


def plug_in(monkeypatch):
    """Adds the device `card` for one test, and gives its memory."""
    backend = Backend(Memory("card"))
    monkeypatch.setitem(devices._BACKENDS, "card", lambda target: backend)
    monkeypatch.setattr(StandInKernel, "resident_groups", lambda _: GROUPS, raising=False)
    return backend.own
