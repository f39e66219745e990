"""Cuts a call that cannot be traced whole into segments."""
