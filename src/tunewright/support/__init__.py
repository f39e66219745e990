"""Errors, settings, logging, counters and the on-disk store."""
