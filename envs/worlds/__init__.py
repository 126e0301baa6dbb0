"""The built-in worlds: one short file each, which builds a model."""
