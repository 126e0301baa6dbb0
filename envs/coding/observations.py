"""Observations of any nesting, as rows of numbers.

Most parts of an observation give one column for each of their numbers. An image or a text gives a
single column instead: the number of its *symbol* in a vocabulary, which grows as new ones are seen.
Two observations have the same symbol only if they are equal, so this suits images that recur
exactly, such as the views of a grid world, and not those of a camera.
"""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from gymnasium import Space

from ...models.numerics.arrays import Floats
from ..spaces.nested import from_leaves, is_text, leaf_values, leaves

UNSEEN = "unseen"
"""The label of the number that stands for every symbol that a vocabulary does not hold."""
_DIGEST_BYTES = 8
"""An image is known by a hash of this size. The chance that two of 100,000 share one is 3e-10."""


class Vocabulary:
    """Numbers the joint values of some parts of an observation, in the order of their first sight.

    A symbol is kept as a word. That is the text itself if the only part is a text, and otherwise
    a hash of the parts in hexadecimal.

    Args:
        parts: the positions of those parts in `leaves(space)`.
        words: the symbols seen so far.

    Attributes:
        parts: as given.
        numbers: the number of each word. An unseen symbol has the number after the last.
    """

    def __init__(self, parts: Sequence[int], words: Iterable[str] = ()) -> None:
        self.parts = list(parts)
        self.numbers = {word: number for number, word in enumerate(words)}

    @property
    def labels(self) -> list[str]:
        """The word for each number, in quotes, and last `UNSEEN`."""
        return [*map(repr, self.numbers), UNSEEN]

    def numbers_of(self, words: Iterable[str], grow: bool) -> list[int]:
        """Return the number of each of the `words`. If `grow` is true, new ones are added."""
        look_up = self.numbers.setdefault if grow else self.numbers.get
        return [look_up(word, len(self.numbers)) for word in words]


class ObservationReader:
    """Turns the observations of a space into rows of K numbers.

    Args:
        space: the space of one observation.
        vocabularies: one for each group of parts that is read as a symbol. Its column stands in
            the place of the group's first part.

    Attributes:
        space, vocabularies: as given.
        layout: what gives the columns, in order: a vocabulary, or the position of a part in
            `leaves(space)`, which gives a column for each of its numbers.
        width: K.
    """

    def __init__(self, space: Space[Any], vocabularies: Sequence[Vocabulary] = ()) -> None:
        self.space = space
        self.vocabularies = list(vocabularies)
        self._parts = [leaf.space for leaf in leaves(space)]
        owners = {part: each for each in vocabularies for part in each.parts}
        self.layout: list[Vocabulary | int] = list(
            dict.fromkeys(owners.get(part, part) for part in range(len(self._parts)))
        )
        self.width = sum(
            math.prod(self._parts[source].shape or ()) if isinstance(source, int) else 1
            for source in self.layout
        )

    def rows(self, observations: Any, count: int, grow: bool = False) -> Floats:
        """Read some observations.

        Args:
            observations: a batch of `count` observations or, if that is 1, one alone.
            count: B.
            grow: whether symbols that were never seen join the vocabularies.

        Returns:
            (B, K) numbers, with NaN for a missing reading.
        """
        values = leaf_values(self.space, observations)
        try:
            blocks = [
                np.array(
                    values[source]
                    if isinstance(source, int)
                    else source.numbers_of(self._words(source.parts, values, count), grow),
                    np.float64,
                ).reshape(count, -1)
                for source in self.layout
            ]
        except ValueError:
            raise ValueError(
                f"Illegal observation {observations}: it must be numbers in {self.space}. Give "
                "the words of a log by label, as a dict from each column's name to its value."
            ) from None
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def _words(self, parts: Sequence[int], values: Sequence[Any], count: int) -> list[str]:
        """Return the words of `count` observations, given the `values` of all their parts."""
        pieces: list[list[bytes]] = []
        for part in parts:
            space = self._parts[part]
            if is_text(space):
                texts = [str(text) for text in np.reshape(values[part], count)]
                if len(parts) == 1:
                    return texts
                pieces.append([repr(text).encode() for text in texts])
            else:
                # A Discrete space may differ from the saved one in its integer type.
                dtype = space.dtype if space.shape else np.int64
                shape = (count, math.prod(space.shape or ()))
                pieces.append(
                    [row.tobytes() for row in np.asarray(values[part], dtype).reshape(shape)]
                )
        return [
            hashlib.blake2b(b"".join(row), digest_size=_DIGEST_BYTES).hexdigest()
            for row in zip(*pieces, strict=True)
        ]

    def observations(self, rows: Floats) -> Any:
        """Invert `rows`, where there is no vocabulary.

        Args:
            rows: (K,) for one observation, or (B, K) for a batch.

        Returns:
            The observation or the batch.
        """
        shapes = [part.shape or () for part in self._parts]
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        blocks = zip(np.split(rows, ends[:-1], axis=-1), shapes, strict=True)
        parts = [block.reshape(rows.shape[:-1] + shape) for block, shape in blocks]
        return from_leaves(self.space, parts)

    def to_content(self) -> list[dict[str, Any]]:
        """Return the vocabularies as JSON values."""
        return [{"parts": each.parts, "words": list(each.numbers)} for each in self.vocabularies]

    @classmethod
    def from_content(cls, space: Space[Any], content: Sequence[Mapping[str, Any]]) -> Self:
        """Return the reader of `space` whose `to_content` gave `content`."""
        return cls(space, [Vocabulary(**each) for each in content])
