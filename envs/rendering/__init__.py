"""Pictures of the worlds, as pixels and as text. pygame is loaded only when pixels are drawn."""
