"""Errors that callers may want to tell apart."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class ImpossibleEvidenceError(ValueError):
    """The evidence has probability zero under the model."""


class UnsuitableError(ValueError):
    """This agent or wrapper cannot run on this env. A comparison skips it, with the reason."""


class UnavailableActionError(UnsuitableError):
    """An action was taken in a state where the model marks it, by the reward -inf, unavailable."""


class NoBetterThanRandomWarning(UserWarning):
    """Real episodes did not show a learner's plan to be better than random play."""


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into an error with its install command.

    Args:
        extra: the name of the optional dependency group in pyproject.toml.
        feature: what needs it, as the subject of the message.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{feature} needs the {extra!r} extra ({error.name} is not installed). "
            f'In a clone of beliefgym, run: pip install -c constraints.txt ".[{extra}]"\n'
            # This Python has beliefgym, so pip only adds the extra and looks for no other copy.
            f'With no clone, run: {sys.executable} -m pip install "beliefgym[{extra}]"',
            name=error.name,
        ) from None
