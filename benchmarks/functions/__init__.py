"""NumPy functions under `tw.jit`, beside NumPy, PyTorch and JAX."""
