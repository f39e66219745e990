"""Triton functions that `library.py` copies, as text, into the modules that use them.

Nothing imports these files. Each function takes scalars or tiles of any dtype that suits it.
"""
