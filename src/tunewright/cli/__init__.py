"""The `tunewright` command: one module for each subcommand."""
