"""Writes a scheduled kernel as LLVM IR."""
