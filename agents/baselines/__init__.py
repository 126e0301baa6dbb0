"""Stable-Baselines3's algorithms as agents, to compare belief agents with."""
