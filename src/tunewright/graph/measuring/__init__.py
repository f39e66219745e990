"""Checks and times whole plans and their kernels, on copies of a call's arguments."""
