"""A thin layer over LLVM: writing its text form, compiling it and loading the result."""
