"""What tunings found, and how that is stored, shipped and shown."""
