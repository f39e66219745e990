"""Claims about what the CPU back end adds below the IR: its grid, its loops and its scratch.

They come from running the emitter itself, on a function that also keeps formulas.
"""
