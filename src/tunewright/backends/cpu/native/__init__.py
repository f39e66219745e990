"""The native runtime: worker threads, buffers and the warm call, written in `subset`."""
