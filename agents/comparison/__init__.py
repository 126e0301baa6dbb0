"""Comparing agents across worlds and seeds: studies, their statistics and their folders."""
