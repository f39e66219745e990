"""A Llama-family decoder in plain NumPy and one kernel. See docs/decoder.md."""
