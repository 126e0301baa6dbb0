"""The window of `beliefgym play`."""
