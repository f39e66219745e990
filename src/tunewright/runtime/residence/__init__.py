"""Arrays that are not NumPy's: where they are, and how calls reach them."""
