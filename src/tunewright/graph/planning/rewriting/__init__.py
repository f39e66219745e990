"""Changes to the graph that come before fusion."""
