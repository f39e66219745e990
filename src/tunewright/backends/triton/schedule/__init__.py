"""Rewrites a phase until each of its tiles is a block that fits the registers of a group."""
