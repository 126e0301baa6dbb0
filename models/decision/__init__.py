"""Dynamic decision networks: worlds whose state and observation are several variables."""
