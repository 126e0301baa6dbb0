"""The `beliefgym` command: argument parsing and presentation only."""
