"""Loaded artifacts: how soon they start, and how fast they run."""
