"""What a traced function holds in place of arrays and numbers."""
