"""Planners: from a belief to an action."""
