"""Read Cassandra's .pomdp format.

After the header come statements `T: action : state : next`, `O: action : next : observation` and
`R: action : state : next : observation`. One that gives every index is followed by a number; one
that leaves off the last index, by a row; the last two, by a matrix. Any index may be `*`, and a
later statement overrides an earlier one.
"""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..arrays import Floats, Ints
from .cassandra_header import Axis, Header, Source
from .mdp import MDP
from .overrides import ANY, MAX_CELLS, Overrides, TooManyCellsError
from .pomdp import POMDP
from .validation import RowError, Table

# The letter comes before its look-behind because the search for a bare letter is far faster.
_STATEMENT = re.compile(r"([TOR])(?<!\S.)\s*+(:\s*+[^\s:]++(?:\s*+:\s*+[^\s:]++)*+)")
_LETTERS = {"transition": "T", "observation": "O"}


def read_pomdp(path: Path) -> POMDP:
    """Read a .pomdp file. A file with no observations is an MDP, and its sensor shows the state."""
    source = Source(path)
    try:
        return _Reader(source, in_bulk=True).model()
    except ValueError:
        pass  # Reading in bulk keeps no lines, so find the fault one statement at a time.
    return _Reader(source, in_bulk=False).model()


class _Reader:
    def __init__(self, source: Source, in_bulk: bool) -> None:
        first = _STATEMENT.search(source.text)
        self.source, self.end = source, len(source.text.rstrip())
        self.header = header = Header(source, first.start() if first else self.end)
        move = [header.actions, header.states, header.states]
        self.axes: dict[str, list[Axis]] = {"T": move, "R": move}
        if header.observations is not None:
            self.axes["O"] = [header.actions, header.states, header.observations]
            self.axes["R"] = [*move, header.observations]
        self.runs = {
            letter: _run(letter, len(axes)) for letter, axes in self.axes.items() if in_bulk
        }
        self.tables = {
            letter: Overrides([axis.size for axis in axes]) for letter, axes in self.axes.items()
        }

    def model(self) -> POMDP:
        self._read_statements()
        try:
            return self._built()
        except TooManyCellsError as error:
            raise self.source.error(error.source, error) from None
        except RowError as error:
            if error.table == "start":
                raise self.source.error(self.header.offset("start"), error) from None
            row = [index for index in error.place if index is not None]
            offset = self.tables[_LETTERS[error.table]].last_source(row)
            raise self.source.error(self.end if offset is None else offset, error) from None

    def _read_statements(self) -> None:
        text = self.source.text
        statement = _STATEMENT.search(text)
        while statement:
            letter = statement[1]
            run = letter in self.runs and self.runs[letter].match(text, statement.start())
            following = _STATEMENT.search(text, (run or statement).end())
            end = following.start() if following else self.end
            if run and not text[run.end() : end].strip():
                self._read_run(letter, run[0], run.start())
            elif run:
                raise ValueError("Something follows the run's last number.")
            else:
                self._read_statement(statement, end)
            statement = following

    def _read_run(self, letter: str, text: str, offset: int) -> None:
        axes, words = self.axes[letter], text.replace(":", " ").split()
        stride = len(axes) + 2
        places = np.empty((len(words) // stride, len(axes)), np.intc)
        for index, axis in enumerate(axes):
            places[:, index] = np.fromiter(
                map(axis.__getitem__, words[index + 1 :: stride]), np.intc
            )
        values = np.array(words[stride - 1 :: stride], np.float64)
        if not np.isfinite(values).all():
            raise ValueError("A number overflows.")
        self.tables[letter].add_each(places, values, offset)

    def _read_statement(self, statement: re.Match[str], end: int) -> None:
        (letter, indices), (offset, start) = statement.groups(), statement.span()
        words, axes = indices.replace(":", " ").split(), self.axes.get(letter, ())
        if len(words) > len(axes):
            raise self.source.error(offset, self._too_many_indices(letter))
        try:
            place = list(map(dict.__getitem__, axes, words))
        except ValueError as problem:
            raise self.source.error(offset, problem) from None
        if len(words) == len(axes) and (value := _number(self.source.text[start:end])) is not None:
            self.tables[letter].add(place, value, offset)
        else:
            self._read_block(letter, place, offset, (start, end))

    def _too_many_indices(self, letter: str) -> str:
        if self.header.observations is None and letter != "T":
            return "this names an observation, but the header has no 'observations:'."
        return f"{letter} takes at most {len(self.axes[letter])} indices, each followed by a value."

    def _read_block(
        self, letter: str, place: list[int], offset: int, span: tuple[int, int]
    ) -> None:
        table = self.tables[letter]
        shape = table.shape[len(place) :]
        word = self.source.text[slice(*span)].strip()
        if word in ("uniform", "identity", "reset"):
            with self.source.blaming(offset):
                self._read_keyword(word, letter, place, offset)
            return
        values = self.source.numbers(*span)
        if len(values) != math.prod(shape):
            size = " x ".join(map(str, shape)) + " numbers" if shape else "one number"
            raise self.source.error(offset, f"this {letter} needs {size}, but has {len(values)}.")
        kept = np.flatnonzero(values)
        table.add_block(place, np.unravel_index(kept, shape), values[kept], offset)

    def _read_keyword(self, word: str, letter: str, place: list[int], offset: int) -> None:
        table = self.tables[letter]
        shape = table.shape[len(place) :]
        if word == "uniform" and letter != "R" and shape:
            table.add(place + [ANY] * len(shape), 1 / shape[-1], offset)
        elif word == "identity" and letter != "R" and len(shape) == 2 and shape[0] == shape[1]:
            table.add_block(place, [np.arange(shape[0])] * 2, np.ones(shape[0]), offset)
        elif word == "reset" and letter == "T" and shape:
            states = np.flatnonzero(self.header.start)
            table.add_block([*place, ANY][:2], [states], self.header.start[states], offset)
        else:
            raise ValueError(
                f"{word!r} does not fit here. 'uniform' stands for a row or matrix of T or O, "
                "'identity' for a square one, and 'reset' for a row of T."
            )
        if len(table) > 2 * MAX_CELLS:
            raise ValueError(f"the file sets more than {2 * MAX_CELLS:,} entries of {letter}.")

    def _built(self) -> POMDP:
        header, rewards = self.header, self.tables["R"]
        moves, chances = self._distributions("T")
        transitions = self._by_action("T", moves, chances)
        shared = (header.discount, header.start)
        names: dict[str, Any] = {
            "state_names": header.states.names,
            "action_names": header.actions.names,
        }

        def reward(*indices: Ints) -> Floats:
            return header.sign * rewards.look_up(*indices)

        if header.observations is None:
            paid = self._by_action("T", moves, reward(*moves))
            return MDP(transitions, paid, *shared, **names).as_pomdp()
        return POMDP(
            transitions,
            self._by_action("O", *self._distributions("O")),
            reward if rewards.depends_on(3) else self._by_action("T", moves, reward(*moves)),
            *shared,
            **names,
            observation_names=header.observations.names,
        )

    def _distributions(self, letter: str) -> tuple[Ints, Floats]:
        """The non-zero cells, once it is clear that there are enough to be worth building on."""
        places, values = self.tables[letter].non_zero()
        actions, states, _ = self.axes[letter]
        if len(values) < actions.size * states.size:
            rows = np.append(np.unique(places[0].astype(np.int64) * states.size + places[1]), -1)
            action, state = divmod(int(np.argmax(rows != np.arange(len(rows)))), states.size)
            table = "transition" if letter == "T" else "observation"
            where = f"action {actions.name(action)!r} and state {states.name(state)!r}"
            raise RowError(f"The {table} row for {where} is missing.", table, (action, state))
        return places, values

    def _by_action(self, letter: str, places: Ints, values: Floats) -> list[Table]:
        actions, states, width = self.tables[letter].shape
        rows = places[0] * states + places[1]
        table = csr_array((values, (rows, places[2])), shape=(actions * states, width))
        return [table[action * states : (action + 1) * states] for action in range(actions)]


def _run(letter: str, indices: int) -> re.Pattern[str]:
    """Matches many consecutive statements that each set one entry, as most large files do."""
    line = letter + r" *+: *+[!-9;-~]++" * indices + r" ++[0-9.eE+-]++\s++"
    return re.compile(f"(?:{line}){{8,20000}}+")


def _number(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in text else None
