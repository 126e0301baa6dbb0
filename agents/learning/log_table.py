"""Episodes as a table with a row for each step: what was seen, what was done, and what came of it.

    episode, step, <observation columns>, hidden_state, action, reward, terminated, truncated

Only `episode`, `action`, `reward` and one observation column are needed. An episode's last
observation may follow in a row with no action, or stand in columns named `next_<column>`.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
from gymnasium import spaces

from ...models.arrays import Array, Bools, Floats, Ints
from ...models.errors import require_choice
from ...models.files import PathLike
from ...models.sequences.columns import Column
from ...models.sequences.episodes import MISSING, Episodes
from ...models.simulator import START
from ...models.table_layout import is_number
from ...models.tables import Cells, natural_order, read_cells
from .observations import LOG_COLUMNS, MOST_VALUES, STEP_SYNONYMS, Ranges

NEEDED = ("episode", "action", "reward")
_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_DONE = ("done", "dones", "is_done")
_ENDINGS = (*_DONE, "terminal", "terminals", "is_terminal", "is_terminated")
_INDEX = re.compile(r"column_1|Unnamed: \d+(\.\d+)?|index|level_0")
_WHOLE_OBSERVATION = ("observation", "obs", "state")
_MOST_AMONG_SEVERAL = 64
_MOST_LABELS = 1000


class Log(NamedTuple):
    episodes: Episodes
    columns: list[Column]
    actions: Column


def role_of(name: object) -> str | None:
    """What a column is for, whatever its case; None for an observation."""
    plain = str(name).strip().lower()
    return plain if plain in LOG_COLUMNS else "step" if plain in STEP_SYNONYMS else None


def _squeezed(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _is_next(name: str, other: str) -> bool:
    """Whether this is `next_<other>` or `<other>_next`, whatever its case and spacing."""
    return _squeezed(name) in (_squeezed(f"next{other}"), _squeezed(f"{other}next"))


def read_log(
    source: pd.DataFrame | PathLike,
    drop: Sequence[str],
    columns: Sequence[Column] | None = None,
    actions: spaces.Discrete[Any] | None = None,
) -> Log:
    """The episodes, each made contiguous. The columns and actions are inferred unless given."""
    table = _Table(source, drop)
    names = table.observation_names(columns)
    taken, choice = table.actions(actions)
    if columns is None:
        found = [table.inferred(name, alone=len(names) == 1) for name in names]
        columns = [column for _, column in found]
        readings = np.column_stack([values for values, _ in found])
    else:
        readings = np.column_stack([table.numbers(name) for name in names])
    following = np.column_stack(
        [table.following(name, column) for name, column in zip(names, columns, strict=True)]
    )
    for rows in (readings, following):
        if fault := Ranges(list(columns)).first_fault(rows):
            table.refuse(*fault)
    return Log(_episodes(table, readings, following, taken), list(columns), choice)


def _episodes(table: "_Table", readings: Floats, following: Floats, actions: Ints) -> Episodes:
    order, lasts = table.order()
    acts, rewards = actions[order] != MISSING, table.numbers("reward")[order]
    ended, cut = (table.flags(name)[order] for name in ("terminated", "truncated"))
    # The ending may be marked on the row of the last observation.
    ended = acts & (ended | (~lasts & np.roll(ended & ~acts, -1)))
    continues = ~lasts & np.roll(acts, -1)
    for wrong, problem in (
        (~acts & ~lasts, "the action is missing, which only an episode's last row allows"),
        (acts & ~np.isfinite(rewards), "the reward is missing or infinite"),
        (~acts & (np.abs(rewards) > 0), "a reward belongs in the row of the action that earned it"),
        ((ended | cut) & continues, "the episode ends here, yet has later rows with its number"),
    ):
        if wrong.any():
            table.refuse(order[wrong.argmax()], problem)
    if not acts.any():
        raise ValueError(f"{table.title} has no step: no row has an action.")
    # Each row becomes an arrival. An episode whose last row has an action gets one more.
    copies = 1 + (lasts & acts)
    source = np.repeat(np.arange(len(order)), copies)
    added = np.append(False, source[1:] == source[:-1])
    cause = np.where(added, source, source - 1)
    first = ~added & np.roll(lasts, 1)[source]
    return Episodes(
        np.where(first, START, actions[order][cause]),
        np.where(added[:, None], following[order][source], readings[order][source]),
        np.where(first, 0.0, rewards[cause]),
        ~first & ended[cause],
        np.where(added, MISSING, table.states()[order][source]),
    )


class _Table:
    """The columns of a DataFrame or a file, with errors that name the row or the line."""

    def __init__(self, source: pd.DataFrame | PathLike, drop: Sequence[str]) -> None:
        self._cells: Cells | None = None
        if isinstance(source, pd.DataFrame):
            self.title, self._place, self._labels = "The log", "row", source.index.to_numpy()
            pairs = [(str(name), column) for name, column in source.items()]
            roles = {role_of(name) for name, _ in pairs} | {None}
            pairs += [
                (str(name), source.index.get_level_values(level).to_series())
                for level, name in enumerate(source.index.names)
                if role_of(name) not in roles
            ]
        else:
            self._cells = cells = read_cells(source, header=True)
            self.title, self._place, self._labels = str(source), "line", cells.lines
            pairs = [(name, cells.series(name)) for name in cells.names]
        self._columns: dict[str, pd.Series[Any]] = {}
        self._names: dict[str, str] = {}
        for name in drop:
            require_choice("column", name, [name for name, _ in pairs])
        for name, column in (pair for pair in pairs if pair[0] not in drop):
            key = role_of(name) or name
            if key in self._names:
                raise ValueError(f"{self.title} has two columns for {key!r}: drop one.")
            self._columns[key], self._names[key] = column, name
        if absent := [name for name in NEEDED if name not in self._columns]:
            raise ValueError(
                f"{self.title} needs a column named {absent[0]!r}; it has {list(self._columns)}."
            )
        if not len(self._labels):
            raise ValueError(f"{self.title} has no rows.")

    def refuse(self, row: int, problem: str) -> NoReturn:
        raise ValueError(f"{self.title}, {self._place} {self._labels[row]}: {problem}.")

    def observation_names(self, wanted: Sequence[Column] | None) -> list[str]:
        """The columns with no other role. Those of an env are matched by name, or else in order."""
        free = [name for name in self._columns if name not in LOG_COLUMNS]
        done = [name for name in free if name.lower() in _ENDINGS]
        if done and "terminated" not in self._columns:
            raise ValueError(
                f"{self.title}: rename {done[0]!r} to 'terminated' if the task itself ended "
                "there, or to 'truncated' if time ran out."
            )
        if wanted is not None and all(column.name in free for column in wanted):
            return [column.name for column in wanted]
        spare = {name for name in done if name.lower() in _DONE} | {*map(self._next_name, free)}
        names = [name for name in free if name not in spare and not self._is_index(name)]
        for name in names:  # As a sensor, it would show the agent the future.
            if any(_is_next(name, other) for other in _WHOLE_OBSERVATION):
                raise ValueError(
                    f"{self.title}: {name!r} follows no column. Name it next_<column>, or drop it."
                )
        if not names or (wanted is not None and len(names) != len(wanted)):
            count = len(wanted) if wanted else "some"
            raise ValueError(f"{self.title} needs {count} observation column(s); found {names}.")
        return names

    def _is_index(self, name: str) -> bool:
        """Whether these are the row numbers that pandas adds in `to_csv` or `reset_index`."""
        column = self._columns[name]
        if not (_INDEX.fullmatch(name) and pd.api.types.is_integer_dtype(column)):
            return False
        nameless = name in ("column_1", "Unnamed: 0") and name == next(iter(self._columns))
        return nameless or name.startswith("Unnamed") or column.is_unique

    def _next_name(self, name: str) -> str | None:
        return next((other for other in self._columns if _is_next(other, name)), None)

    def following(self, name: str, like: Column) -> Floats:
        """A column's value after each step, where the log has that."""
        later = self._next_name(name)
        return self.coded(later, like) if later else np.full(len(self._labels), np.nan)

    def _parsed(self, name: str) -> tuple[Floats, Ints, list[str]]:
        """Each row's number or NaN, its index among the column's words, and the words."""
        column = self._columns[name]
        if pd.api.types.is_numeric_dtype(column):
            return column.to_numpy(np.float64, na_value=np.nan), np.empty(0, int), []
        try:
            codes, distinct = pd.factorize(column.mask(column == ""))
        except TypeError:
            raise ValueError(f"{self.title}: column {name!r} must hold one value a cell.") from None
        words = [str(word).strip() for word in distinct]
        plain = pd.Series([_TRUTHS.get(word.lower(), word) for word in words], dtype=object)
        values = pd.to_numeric(plain, errors="coerce").to_numpy(np.float64)
        return np.append(values, np.nan)[codes], codes, words if np.isnan(values).any() else []

    def numbers(self, name: str) -> Floats:
        values, codes, words = self._parsed(name)
        if words:
            row = int(np.argmax(np.isnan(values) & (codes >= 0)))
            if self._cells and not any(word.lower() in _TRUTHS for word in words):
                self._cells.numbers(self._names[name])  # Its message knows of decimal commas.
            self.refuse(row, f"{words[codes[row]]!r} in column {name!r} is not a number")
        return values

    def flags(self, name: str) -> Bools:
        values = (
            np.nan_to_num(self.numbers(name))
            if name in self._columns
            else np.zeros(len(self._labels))
        )
        if (wrong := ~np.isin(values, (0, 1))).any():
            self.refuse(int(wrong.argmax()), f"{name} must be true or false, 1 or 0")
        return np.asarray(values == 1)

    def coded(self, name: str, like: Column) -> Floats:
        """A column in the terms of another. A new word counts as missing."""
        if like.labels is None:
            return self.numbers(name)
        codes, distinct = pd.factorize(self._columns[name])
        places = {label: place for place, label in enumerate(like.labels)}
        return np.array([*(places.get(str(word).strip(), np.nan) for word in distinct), np.nan])[
            codes
        ]

    def _labelled(self, name: str, words: list[str]) -> Column:
        labels, spellings = sorted(set(words), key=natural_order), dict[str, str]()
        if len(labels) > min(_MOST_LABELS, max(len(self._labels) // 2, 20)):
            raise ValueError(
                f"{self.title}: column {name!r} has {len(labels):,} different words, too many to "
                "learn from. Drop it, or save its numbers plainly."
            )
        for label in labels:
            other = spellings.setdefault(unicodedata.normalize("NFKC", label).casefold(), label)
            if other != label:
                raise ValueError(
                    f"{self.title}: column {name!r} has both {other!r} and {label!r}. Spell them "
                    "alike, or more differently."
                )
        return Column(name, len(labels), 0, labels)

    def inferred(self, name: str, alone: bool) -> tuple[Floats, Column]:
        """Words are labels, whole numbers of a modest range discrete, and the rest continuous."""
        _, codes, words = self._parsed(name)
        if words and np.array([*map(is_number, words)])[codes[codes >= 0]].mean() <= 0.5:
            column = self._labelled(name, words)
            return self.coded(name, column), column
        values = self.numbers(name)
        if np.isinf(values).any():
            self.refuse(int(np.isinf(values).argmax()), f"{name} is infinite")
        later = self.following(name, Column(name))
        known = np.concatenate([values[~np.isnan(values)], later[np.isfinite(later)]])
        if not len(known):
            raise ValueError(f"{self.title}: column {name!r} is empty.")
        most = MOST_VALUES if alone else _MOST_AMONG_SEVERAL
        start = 0 if known.min() >= 0 and known.max() < most else known.min()
        if (known % 1).any() or known.max() - start >= most:
            return values, Column(name)
        return values, Column(name, int(known.max() - start) + 1, int(start))

    def actions(self, space: spaces.Discrete[Any] | None) -> tuple[Ints, Column]:
        """Each row's action, from 0, or `MISSING`."""
        if space is None:
            values, column = self.inferred("action", alone=True)
            least, most = int(np.nanmin(values)), int(np.nanmax(values))
            column = column._replace(size=most - least + 1, start=least)
        else:
            values, column = (
                self.numbers("action"),
                Column("action", int(space.n), int(space.start)),
            )
        if fault := Ranges([column]).first_fault(values[:, None]):
            self.refuse(*fault)
        return np.where(np.isnan(values), MISSING, values - column.start).astype(np.int64), column

    def states(self) -> Ints:
        if "hidden_state" not in self._columns or self._columns["hidden_state"].isna().all():
            return np.full(len(self._labels), MISSING)
        values, _ = self.inferred("hidden_state", alone=True)
        if fault := Ranges([Column("hidden_state", MOST_VALUES)]).first_fault(values[:, None]):
            self.refuse(*fault)
        return np.nan_to_num(values, nan=MISSING).astype(np.int64)

    def _clock(self) -> Array:
        """Each row's rank by a step column of dates. With other words, the rows are in order."""
        column = self._columns["step"]
        values, codes, _ = self._parsed("step")
        if np.isfinite(values).sum() > (codes >= 0).sum() / 2:
            self.numbers("step")  # Refuses the stray word.
        times = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
        if times.isna().any():
            return np.arange(len(column))
        return times.rank(method="first").to_numpy()

    def order(self) -> tuple[Ints, Bools]:
        """The rows by episode and then by step, and which of them are an episode's last."""
        episodes = pd.factorize(self._columns["episode"])[0]
        if episodes.min() < 0:
            self.refuse(int(episodes.argmin()), "the episode is missing")
        steps: Array = np.arange(len(episodes))
        counted = "step" in self._columns and not self._parsed("step")[2]
        if "step" in self._columns:
            steps = self.numbers("step") if counted else self._clock()
        order = np.lexsort((steps, episodes))
        within = np.diff(episodes[order]) == 0
        strides = np.diff(steps[order])
        is_count = (
            counted and self._names["step"].lower() != "time" and np.any(strides[within] == 1)
        )
        if (wrong := within & ((strides != 1) if is_count else ~(strides > 0))).any():
            self.refuse(order[wrong.argmax() + 1], "a step of this episode is repeated or left out")
        return order, np.append(~within, True)
