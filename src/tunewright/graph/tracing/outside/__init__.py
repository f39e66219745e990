"""How a traced function sees globals, closures, modules and objects."""
