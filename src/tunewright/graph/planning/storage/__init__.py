"""Where stored values lie, and the order in which they may be overwritten."""
