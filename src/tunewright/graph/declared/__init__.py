"""`@op`: a user's own op of two operands, whose laws are checked before they are relied on."""
