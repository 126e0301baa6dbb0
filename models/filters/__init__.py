"""Filters: from what an agent has seen and done to a belief over the hidden state."""
