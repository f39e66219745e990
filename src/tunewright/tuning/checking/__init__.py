"""Holds a candidate's results against the reference's."""
