"""The kernel language: `@kernel` turns Python source into kernel IR."""
