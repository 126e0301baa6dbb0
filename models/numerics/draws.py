"""Counter-based random draws.

A draw is a pure function of a 64-bit key, and keys form a tree: `derive(key, i)` is the i-th child
of `key` (SplitMix64). Keying by seed, then episode, then step gives episode k the same draws
whichever agent plays it, in any batch and on any worker, at a nanosecond a draw.
"""

import threading
import zlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats
from .checks import require_count
from .kernels import inline_kernel, kernel

Key: TypeAlias = np.uint64
Keys: TypeAlias = NDArray[np.uint64]


@inline_kernel
def derive(key: Key, index: int) -> Key:
    """The `index`-th child of a key. From Python, pass the key as `np.uint64`."""
    mixed = np.uint64(key) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


@inline_kernel
def uniform(key: Key) -> float:
    """The key's own draw, in [0, 1)."""
    return float(np.int64(np.uint64(key) >> np.uint64(11))) * 2.0**-53


@kernel
def children(key: Key, first: int, count: int) -> Keys:
    """The (count,) children of a key whose indices begin at `first`."""
    keys = np.empty(count, np.uint64)
    for i in range(count):
        keys[i] = derive(key, first + i)
    return keys


@kernel
def derive_each(keys: Keys, index: int) -> Keys:
    """The `index`-th child of each of the (N,) keys."""
    derived = np.empty(len(keys), np.uint64)
    for i in range(len(keys)):
        derived[i] = derive(keys[i], index)
    return derived


def uniforms(keys: Keys) -> Floats:
    """The draw of each of the (N,) keys, as `uniform` gives it."""
    return (keys >> np.uint64(11)) * 2.0**-53


def stream(seed: int | None, purpose: str) -> Key:
    """The root key for one use of a seed. Different purposes never share draws.

    That is what stops an agent that is given its env's seed from replaying the hidden state.

    Args:
        seed: a whole number of any size, or None for a fresh one.
        purpose: a name for the use, such as "agent".
    """
    whole = np.random.SeedSequence().entropy if seed is None else seed
    remaining = require_count("The seed", whole, least=0)
    key = np.uint64(zlib.crc32(purpose.encode()))
    while True:
        remaining, word = divmod(remaining, 2**62)
        key = np.uint64(derive(key, word))
        if not remaining:
            return key


def streams(first: int, count: int, purpose: str) -> Keys:
    """`stream` for `count` consecutive seeds from the `first`, with one `purpose`."""
    first = require_count("The seed", first, least=0)
    if first + count > 2**62:
        return np.array([stream(seed, purpose) for seed in range(first, first + count)])
    # A smaller seed is one word, so all can be hashed at once.
    return children(np.uint64(zlib.crc32(purpose.encode())), first, count)


class KeyedGenerator(threading.local):
    """A NumPy generator for each thread, rewound to a key at a twentieth of a new one's cost."""

    def __init__(self) -> None:
        self._generator = np.random.Generator(np.random.SFC64(0))
        self._state: Any = self._generator.bit_generator.state

    def __reduce__(self) -> tuple[type["KeyedGenerator"], tuple[()]]:
        return KeyedGenerator, ()

    def at(self, key: Key) -> np.random.Generator:
        """The generator, set to give the draws of `key`. Valid until the next call."""
        self._state["state"]["state"] = children(np.uint64(key), 0, 4)
        self._generator.bit_generator.state = self._state
        return self._generator
