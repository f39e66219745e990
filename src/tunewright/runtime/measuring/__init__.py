"""When and how launches are tuned."""
