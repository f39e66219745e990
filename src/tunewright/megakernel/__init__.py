"""One resident program that takes tasks from a ring in shared memory."""

from tunewright.megakernel.host import Megakernel
from tunewright.megakernel.report import Report
from tunewright.megakernel.templates import template
from tunewright.megakernel.tenants import Tenant
from tunewright.megakernel.ticket import Ticket

__all__ = ["Megakernel", "Report", "Tenant", "Ticket", "template"]
