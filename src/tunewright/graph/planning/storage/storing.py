"""Stores values: in place where that is safe, and otherwise with the least copying.

An update is made in one of three ways. *In place*, if nothing wants the old value afterwards.
*Moved* to a second buffer, with a copy of only what it leaves of the old value. Or *buffered*, if
it reads what it would overwrite: computed aside, and then copied in.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field

from tunewright.graph.nodes import Node
from tunewright.graph.planning.boxes import Box, part_of, size_of, written_box
from tunewright.graph.planning.cones import without_broadcasts
from tunewright.graph.planning.liveness import FREE_OPS, Liveness
from tunewright.graph.planning.stages import WRITES
from tunewright.graph.planning.storage.buffers import Buffers, c_layout, layout_like, same_elements
from tunewright.graph.planning.storage.emitter import Emitter, Stage, Write
from tunewright.graph.planning.storage.homes import Homes, is_large
from tunewright.graph.planning.storage.pieces import JOINS
from tunewright.graph.planning.storage.updates import survivors
from tunewright.graph.planning.writing.ranges import is_within
from tunewright.runtime.program import View


@dataclass
class _Job:
    run: Sequence[Node]
    """One node, or updates that follow one another."""
    base: Node | None = None
    """What the run changes, if it is made as a change to memory."""
    view: View | None = None
    carried: tuple[Box, ...] = ()
    """What must be written of an update's base."""
    is_buffered: bool = False
    windows: list[View] = field(default_factory=list)

    @property
    def has_windows(self) -> bool:
        return self.base is not None and self.run[0].op == "update"

    def roots(self) -> list[Node]:
        if not self.has_windows:
            return [self.run[0]]
        return [self.run[0].operands[0], *(update.operands[1] for update in self.run)]


class Storer:
    def __init__(
        self,
        live: Liveness,
        buffers: Buffers,
        emitter: Emitter,
        homes: Homes,
        stage_ends: Container[Node],
        ready: Container[Node],
    ) -> None:
        self._live, self._buffers, self._emitter = live, buffers, emitter
        self._homes, self._stage_ends, self._is_ready = homes, stage_ends, ready.__contains__

    def finish(self, outputs: Sequence[Node], last: Mapping[int, Node]) -> tuple[int, ...]:
        """Gives each output an allocation of its own, and the caller's arrays their last values."""
        buffers, results = self._buffers, dict[Node, int]()
        for node in outputs:
            if (slot := buffers.hand_over(node, results.values())) is not None:
                results[node] = slot
        writes = [Write(node) for node in outputs if node not in results]
        fresh = len(writes)
        for slot, node in last.items():
            if node.size and not same_elements(buffers.view(node), buffers.given[slot]):
                writes.append(Write(node, buffers.given[slot]))
        stage, late = self.stage([write.node for write in writes], bool(last)), {}
        self._emitter.is_finishing = True
        while clashes := self._emitter.clashes(stage, writes):
            node, late[clashes[0]], _ = writes[clashes[0]]
            writes[clashes[0]] = Write(node)
        views = self._emitter.write(stage, writes)
        self._emitter.copy([(views[number], home) for number, home in late.items() if home])
        results |= {
            write.node: view.slot for write, view in zip(writes[:fresh], views, strict=False)
        }
        return tuple(results[node] for node in outputs)

    def store(self, nodes: Sequence[Node]) -> None:
        """Gives each node memory of its own, unless it has some."""
        self.store_runs([[n] for n in dict.fromkeys(nodes) if n not in self._buffers.placed])

    def store_wanted(self, nodes: Sequence[Node]) -> None:
        """Stores what later work needs of these nodes, which are listed operands first."""
        self.store(self._live.wanted_beyond(nodes))

    def store_runs(self, runs: Sequence[Sequence[Node]]) -> None:
        """One stage for all. No run may depend on an update in another."""
        jobs = [_Job(run) for run in runs]
        for job in jobs:
            if job.run[0].op in WRITES and job.run[0] in self._stage_ends:
                job.base = job.run[0].operands[0]
                self._prepare_base(job, job.base)
        changes_callers = any(job.run[-1] in self._homes.slots for job in jobs)
        stage = self.stage([root for job in jobs for root in job.roots()], changes_callers)
        jobs = [job for job in jobs if job.run[-1] not in self._buffers.placed]
        if not jobs:
            return
        for job in jobs:
            self._live.settle(job.run[-1])
        taken: set[int] = set()
        rescued = [node for job in jobs if job.base for node in self._try_in_place(job, taken)]
        if rescued:
            jobs += [_Job([node]) for node in rescued]
            stage = self._emitter.stage([root for job in jobs for root in job.roots()])
        jobs += [_Job([node]) for node in self._live.keep(stage.cone.nodes)]
        for job in jobs:
            if job.base and job.view is None:
                self._move(job, stage, taken)
            elif not job.base:
                job.view = self._home(job.run[0], taken, self._is_unwanted)
        self._emit(jobs, stage, taken)

    def stage(self, roots: Sequence[Node], changes_callers: bool) -> Stage:
        """The roots' stage, once what cannot be fused into it has been stored."""
        cone, template = stage = self._emitter.stage(roots)
        first = []
        if any(template.is_crowded(cone.index[root]) for root in roots):
            joins = (node for node in cone.nodes if node.op in JOINS)
            first = [node for node in joins if node not in self._buffers.placed]
            # Outermost first, but an overlay that is itself crowded needs its insides stored.
            first = [n for n in reversed(first) if n.op != "update" or n not in roots]
        elif changes_callers and template.has_positions:
            first = [node for node in cone.nodes if self._may_fail_late(node, roots)]
        if not first:
            return stage
        for node in first:
            if node not in self._live.settled:
                self.store([node])
        return self.stage(roots, changes_callers)

    def _may_fail_late(self, node: Node, roots: Sequence[Node]) -> bool:
        """Whether it could raise IndexError after the stage has begun to write."""
        if node.op != "position" or node in self._buffers.placed or node in roots:
            return False
        if all(map(_checks_first, self._live.users[node])):
            return False
        return not is_within(node.operands[0], node.attribute[0])

    def _prepare_base(self, job: _Job, base: Node) -> None:
        node = job.run[-1]
        if self._buffers.view(base) is None:
            carried = survivors(job.run, self._live)
            if carried is None:
                self.store([base])
            job.carried = carried or ()
        if node.op == "scatter" and (view := self._buffers.whole_view(base)):
            sources = map(without_broadcasts, node.operands[1:])
            stages = {source: self._emitter.stage([source]) for source in sources}
            self.store([source for source, stage in stages.items() if stage.cone.reads(view.slot)])

    def _try_in_place(self, job: _Job, taken: set[int]) -> list[Node]:
        """Gives the readers of the old value that must then be stored too."""
        assert job.base
        node, view = job.run[-1], self.memory_of(job.base, job.run[-1])
        if view is None or view.slot in taken:
            return []
        rescued: list[Node] | None = []
        if self._buffers.still_wanted(view.slot):
            moving = node.size - (sum(u.operands[1].size for u in job.run) * (node.op == "update"))
            rescued = self.rescue(view.slot, moving)
        if rescued is None:
            return []
        for reader in rescued:
            self._live.settle(reader)
        job.view, job.carried = view, ()
        taken.add(view.slot)
        return rescued

    def memory_of(self, base: Node, successor: Node) -> View | None:
        """The base's memory, if the successor may take that over."""
        view = self._buffers.whole_view(base)
        if view and view.slot < self._buffers.first:
            return view if self._homes.slots.get(successor) == view.slot else None
        return view

    def rescue(self, slot: int, most: float) -> list[Node] | None:
        """What to store so that a slot is no longer read, if that copies under `most` elements."""
        rescued: dict[Node, None] = {}
        for tenant in self._buffers.still_wanted(slot):
            users = self._live.users.get(tenant)
            if users and users[-1] not in self._live.settled and not self._is_ready(users[-1]):
                return None
            if (readers := self._live.last_readers(tenant, self._is_ready)) is None:
                return None
            rescued |= dict.fromkeys(readers)
            most -= sum(n.size for n in readers if n.op in FREE_OPS or n.size > tenant.size)
        return list(rescued) if most > 0 else None

    def _is_unwanted(self, slot: int) -> bool:
        return not self._buffers.still_wanted(slot)

    def _home(self, node: Node, taken: set[int], is_free: Callable[[int], bool]) -> View | None:
        home = self._buffers.given.get(self._homes.slots.get(node, -1))
        if not home or home.slot in taken or home.shape != node.shape or not is_free(home.slot):
            return None
        taken.add(home.slot)
        return home

    def _move(self, job: _Job, stage: Stage, taken: set[int]) -> None:
        assert job.base
        node, old = job.run[-1], self._buffers.view(job.base)
        if old:
            layout = layout_like(old)
        elif job.base.op == "empty":
            layout = c_layout(node)
        else:
            layout = stage.template.layout(stage.cone.index[job.base])
        job.view = self._home(node, taken, self._buffers.is_vacant) if old else None
        job.view = job.view or self._buffers.allocate(layout)
        if old:
            carried = survivors(job.run, self._live)
            job.carried = carried or ()
            if carried is None:
                self._emitter.copy([(old, job.view)])

    def _writes(self, job: _Job) -> list[Write]:
        if not job.has_windows:
            node = job.run[0]
            is_idle = node.op == "scatter" and not node.operands[1].size
            return [] if is_idle else [Write(node, job.view)]
        assert job.view and job.base
        writes, job.windows = [], []
        for update in job.run:
            value, window = update.operands[1], part_of(job.view, written_box(update))
            if value.size and not same_elements(self._buffers.view(value), window):
                writes.append(Write(value, None if job.is_buffered else window))
                job.windows.append(window)
        return writes + [Write(job.base, job.view, job.carried)] * bool(size_of(job.carried))

    def _emit(self, jobs: list[_Job], stage: Stage, taken: set[int]) -> None:
        while True:
            owners = [(job, write) for job in jobs for write in self._writes(job)]
            writes = [write for _, write in owners]
            if not (clashes := self._emitter.clashes(stage, writes)):
                break
            self._give_way(owners[clashes[0]][0], stage, taken)
        views = self._emitter.write(stage, writes)
        aside = []
        for (job, _), view in zip(owners, views, strict=True):
            job.view = job.view or view
            if job.is_buffered:
                aside.append((view, job.windows.pop(0)))
        self._emitter.copy(aside)
        self._buffers.release(view.slot for view, _ in aside)
        for job in jobs:
            assert job.view
            self._buffers.place(job.run[-1], job.view)
        self._buffers.reclaim()

    def _give_way(self, job: _Job, stage: Stage, taken: set[int]) -> None:
        node = job.run[-1]
        assert job.view
        is_home_for_good = job.view.slot < self._buffers.first and node not in self._homes.rewritten
        if not job.base:
            job.view = None
        elif node.op == "scatter" or (is_large(node) and not is_home_for_good):
            self._move(job, stage, taken)
        else:
            job.is_buffered = True


def _checks_first(node: Node) -> bool:
    """Whether it is a scatter that runs wholly in order, and so finds a bad index first."""
    if node.op != "scatter":
        return False
    _, value, *indices = node.operands
    return all(index.op == "position" and index.shape == value.shape for index in indices)
