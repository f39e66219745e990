"""The valuation skip: products whose terms are known to vanish are not computed."""
