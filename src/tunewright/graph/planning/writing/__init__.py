"""Writes fused groups as kernel IR."""
