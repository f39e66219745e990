"""Runs and times candidates, here or in a child process."""
