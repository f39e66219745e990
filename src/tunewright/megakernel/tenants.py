"""Those who share a megakernel."""

from __future__ import annotations

import threading
from collections.abc import Hashable

from tunewright.megakernel.protocol import MOST_TENANTS
from tunewright.megakernel.ring import Ring
from tunewright.megakernel.templates import checked_count
from tunewright.support.errors import ConfigError

JOINS = MOST_TENANTS - 1
"""The tenant of the tasks that a ring adds itself. Tenant 0 has those that name none."""


class Tenant:
    def __init__(self, tenants: Tenants, name: Hashable, number: int) -> None:
        self._tenants, self._name, self._number = tenants, name, number
        self._quota: int | None = None
        self._paused = False

    def __repr__(self) -> str:
        return f"<tenant {self._name!r}, quota {self._quota}{', paused' * self._paused}>"

    def pause(self) -> None:
        """None of its tasks starts until it is resumed. It may still submit."""
        self._set(self._quota, paused=True)

    def resume(self) -> None:
        self._set(self._quota, paused=False)

    def remove(self) -> None:
        """Cancels its tasks that have not started, and refuses new ones."""
        self._tenants.remove(self)

    def _set(self, quota: int | None, paused: bool) -> None:
        self._tenants.ring.set_tenant(self._tenants.number_of(self), quota, paused)
        self._quota, self._paused = quota, paused


class Tenants:
    def __init__(self, ring: Ring) -> None:
        self.ring = ring
        self._present: dict[Hashable, Tenant] = {}
        self._removed: dict[Hashable, int] = {}
        self._lock = threading.Lock()

    def names(self) -> dict[int, Hashable]:
        with self._lock:
            removed = {number: name for name, number in self._removed.items()}
            return {0: None, **removed, **{t._number: n for n, t in self._present.items()}}

    def named(self, name: Hashable, quota: int | None) -> Tenant:
        if name is None or isinstance(name, Tenant):
            raise TypeError(f"a tenant's name cannot be {name!r}")
        quota = None if quota is None else checked_count("quota", quota, 2**62)
        with self._lock:
            if name not in self._present:
                number = self._removed.pop(name, None) or self._new_number()
                self.ring.set_tenant(number, None, False)
                self._present[name] = Tenant(self, name, number)
            tenant = self._present[name]
        if quota is not None:
            tenant._set(quota, tenant._paused)
        return tenant

    def _new_number(self) -> int:
        number = len(self._present) + len(self._removed) + 1
        if number < JOINS:
            return number
        for name, number in self._removed.items():
            if self.ring.recycle_tenant(number):
                return self._removed.pop(name)
        raise ConfigError(f"a megakernel has at most {JOINS - 1} tenants; remove one first")

    def number_of(self, tenant: Hashable) -> int:
        """A name that is new makes a tenant without a quota."""
        if isinstance(tenant, Tenant):
            if tenant._tenants is not self:
                raise ValueError(f"the tenant {tenant._name!r} belongs to another megakernel")
            if self._present.get(tenant._name) is tenant:
                return tenant._number
            tenant = tenant._name
        elif tenant not in self._removed:
            return (self._present.get(tenant) or self.named(tenant, None))._number
        raise ValueError(f"the tenant {tenant!r} has been removed")

    def remove(self, tenant: Tenant) -> None:
        with self._lock:
            if self._present.get(tenant._name) is tenant:
                self._removed[tenant._name] = self._present.pop(tenant._name)._number
                self.ring.set_tenant(tenant._number, 0, True)
                self.ring.cancel_all(tenant._number)
