"""The formulas of pointwise ops, written once on `Lanes` for every back end that needs them."""
