"""A log of a ring's tasks and data, which can be run again on copies and compared."""
