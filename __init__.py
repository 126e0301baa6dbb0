"""Worlds with hidden state, and agents that keep a belief. Importing registers the worlds."""

import lazy_loader

from .envs.registry import register_worlds as _register_worlds

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_register_worlds()
