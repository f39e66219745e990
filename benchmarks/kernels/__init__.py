"""The numbered examples of the kernel language, beside Numba, Warp and the libraries."""
