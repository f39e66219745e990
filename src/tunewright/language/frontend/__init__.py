"""Python source to kernel IR, by running the syntax tree with IR values beside constants."""

from tunewright.language.frontend.records import ArrayType, Constant, ScalarType, Translation
from tunewright.language.frontend.translation import constant_parameters, translate

__all__ = ["ArrayType", "Constant", "ScalarType", "Translation", "constant_parameters", "translate"]
