"""The tuner: how well it searches, how surely it chooses, and what it costs."""
