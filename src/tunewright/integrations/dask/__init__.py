"""Tuning on a Dask cluster. Only `spreading` needs Dask itself."""
