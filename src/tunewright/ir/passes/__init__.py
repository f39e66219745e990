"""Passes from kernel IR to kernel IR. Back ends put them in order."""
