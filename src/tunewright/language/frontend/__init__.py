"""Python source to kernel IR, by running the syntax tree with IR values beside constants."""

from tunewright.language.frontend.records import ArrayType, Constant, ScalarType, Translation

__all__ = ["ArrayType", "Constant", "ScalarType", "Translation"]
