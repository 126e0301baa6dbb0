"""`python -m beliefgym`."""

from .scripts.cli import main

if __name__ == "__main__":
    main()
