"""Describes a planned call: to its user, for a picture, a prover or an artifact."""
