"""Back ends: each turns kernel IR into something that a device can run."""
