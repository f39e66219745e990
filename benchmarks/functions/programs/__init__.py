"""Twelve whole programs from six fields, on odd sizes.

They write to arrays and loop, which each peer spells in its own way, so each has its own text.
"""
