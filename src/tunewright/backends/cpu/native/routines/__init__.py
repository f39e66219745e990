"""Code that is translated to machine code and never run by Python. See `subset`."""
