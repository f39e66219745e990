"""Plans as pictures and pages, for notebooks and for `tunewright report`."""
