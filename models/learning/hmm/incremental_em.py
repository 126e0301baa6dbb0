"""Incremental EM for an input-output HMM with hundreds of states.

The blocks of rows are dealt into a few *folds*, and the model is the expected counts of each fold.
A step of EM renews the counts of one fold and is followed at once by an M-step, so the model
improves several times in each pass over the data. The last fold can be held out, to judge the model
by data that it was not fitted to.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
from numpy.random import Generator

from ...numerics.arrays import Array, Floats, Ints
from ...numerics.threads import in_threads
from ...simulator import START
from . import tuning
from .em import HMMFit
from .export import HMMTables
from .outputs import outputs_of
from .pruned_passes import BlockWorkspace, PaddedTables, count_expected, padded_zeros, sample_path
from .smoothing import Smoother, StateTables
from .transitions import TRANSITION_TABLE

TRAINING_FOLDS = range(tuning.N_FOLDS - 1)
"""The folds that the model is fitted to while its states are chosen."""
HELD_OUT_FOLD = tuning.N_FOLDS - 1
"""The fold that judges it then."""
ALL_FOLDS = range(tuning.N_FOLDS)
"""The folds that the finished model is fitted to."""

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
"""Its multiples deal the blocks evenly, and out of step with any cycle of exploration rates."""
_JOBS_PER_FOLD = 2
"""The threads that a fold can use. It is fixed, so that the order of the sums is fixed too."""
_NEGLIGIBLE_COUNT = 1e-6
"""Smaller expected counts become 0, before they can leave the normal range of float32."""


class IncrementalEM:
    """A model that is changed in place.

    Args:
        fit: the model of the `path`, which supplies the data, the priors and the tying of actions.
        path: the states of the first rows, or of all. Their counts are the first model.

    Attributes:
        counts: the expected counts, with a leading axis for the fold.
        work: what the passes so far count as; see `tuning.pruned_pass_work`.
    """

    def __init__(self, fit: HMMFit, path: Ints) -> None:
        self._coded = fit.data.coded
        self._action_groups = fit.transitions.action_groups(TRANSITION_TABLE)
        self._outputs, self._rows = outputs_of(fit)
        blocks = self._rows.blocks
        fold_of = (np.arange(len(blocks)) * _GOLDEN_RATIO % 1 * tuning.N_FOLDS).astype(np.int64)
        self._folds = [blocks[fold_of == fold] for fold in ALL_FOLDS]
        self.counts = self._path_counts(path, fit.n_states, fold_of)
        self.work = 0.0

    @property
    def n_states(self) -> int:
        """S."""
        return int(self.counts.starts.shape[-1])

    @property
    def visits(self) -> Array:
        """(S,): the expected number of rows in each state."""
        return np.asarray(self.counts.outputs.sum(axis=(0, 1)) / len(self._outputs))

    def run(self, n_passes: int, folds: Sequence[int]) -> None:
        """Make `n_passes` passes of EM with momentum, over these `folds` and with no other."""
        smoother = self._smoother(folds)
        earlier: dict[int, StateTables] = {}
        for index in range(n_passes):
            for fold in folds:
                counts = latest = self._total(folds)
                # The first change leads away from made-up counts, so it is not worth repeating.
                if index > 1:
                    counts = StateTables._make(map(_extrapolated, latest, earlier[fold]))
                earlier[fold] = latest
                self._renew(fold, smoother.probabilities(counts))

    def held_out_score(self) -> float:
        """Return the log-likelihood of the held-out fold, under the model of the others."""
        return self._renew(HELD_OUT_FOLD, self._probabilities(TRAINING_FOLDS))[0]

    def merge_gains(self) -> Floats:
        """Estimate what the model of the training folds would gain from each merge of two states.

        Returns:
            (folds, S, S): the change in each fold's log-likelihood.
        """
        tables = self._probabilities(TRAINING_FOLDS)
        one_way = np.array([self._renew(fold, tables, True)[1] for fold in ALL_FOLDS], np.float64)
        return np.asarray(one_way + one_way.transpose(0, 2, 1))

    def n_parameters(self) -> Array:
        """Return (S,): about how many transitions and output values each state has in training."""
        _, transitions, outputs = (each / (each + 1) for each in self._total(TRAINING_FOLDS))
        return np.asarray(transitions.sum((0, 1)) + transitions.sum((0, 2)) + outputs.sum(0))

    def sample_path(self, rng: Generator) -> Ints:
        """Return (N,) states, drawn with `rng`. The row after a termination has state 0."""
        path = np.zeros(self._coded.n_rows, np.int64)
        model, transposed = _padded(self._probabilities(ALL_FOLDS))
        work = BlockWorkspace.of(self.n_states)
        sample_path(self._rows, model, transposed, work, rng.random(len(path)), path)
        return path

    def tables(self) -> HMMTables:
        """Return the model of all the folds, with a table for each action."""
        starts, transitions, outputs = self._probabilities(ALL_FOLDS)
        # The prior spreads a little over hundreds of states. That would make every belief dense,
        # and a planner would count on steps that have never been seen.
        is_unseen = self._total(ALL_FOLDS).transitions < tuning.MIN_SEEN_COUNT
        largest = transitions.max(axis=2, keepdims=True)
        transitions[is_unseen & (transitions < tuning.MIN_UNSEEN_PROBABILITY * largest)] = 0
        steps = transitions[self._action_groups].astype(np.float64)
        steps /= steps.sum(axis=2, keepdims=True)
        tables = [output.by_action(outputs) for output in self._outputs]
        if self._coded.n_endings:
            going_on, endings = np.split(tables.pop(), [1], axis=2)
            steps = np.concatenate([steps * going_on, endings], axis=2)
        *emissions, reward_classes = tables
        return HMMTables(starts[0].astype(np.float64), steps, reward_classes, emissions)

    def _total(self, folds: Sequence[int]) -> StateTables:
        return StateTables._make(sum(table[fold] for fold in folds) for table in self.counts)

    def _smoother(self, folds: Sequence[int]) -> Smoother:
        return Smoother(self._outputs, len(self._coded.sizes), self._total(folds))

    def _probabilities(self, folds: Sequence[int]) -> StateTables:
        return self._smoother(folds).probabilities(self._total(folds))

    def _renew(
        self, fold: int, tables: StateTables, with_merge_gains: bool = False
    ) -> tuple[float, Array]:
        """Replace the counts of a `fold` by those of an E-step under the `tables`.

        Returns:
            The fold's log-likelihood, and the gains of `count_expected` if `with_merge_gains`.
        """
        blocks = self._folds[fold]
        n_states = self.n_states
        visits = padded_zeros((n_states,)) + _NEGLIGIBLE_COUNT
        visits[:n_states] += self.visits
        job = partial(self._count, *_padded(tables), visits, with_merge_gains)
        results = in_threads(job, np.array_split(blocks, _JOBS_PER_FOLD))
        counts, log_likelihoods, gains = zip(*results, strict=True)
        sums = (reduce(np.add, each) for each in zip(*counts, strict=True))
        renewed = StateTables._make(table[..., :n_states] for table in sums)
        renewed.transitions[:] *= tables.transitions
        for table, new in zip(self.counts, renewed, strict=True):
            table[fold] = new * (new > _NEGLIGIBLE_COUNT)
        work = tuning.pruned_pass_work(
            int(np.diff(blocks).sum()), n_states, len(tables.transitions), len(self._outputs)
        )
        self.work += work * (tuning.MERGE_GAINS_WORK_FACTOR if with_merge_gains else 1)
        return math.fsum(log_likelihoods), reduce(np.add, gains)[:, :n_states]

    def _count(
        self,
        model: PaddedTables,
        transposed: Array,
        visits: Array,
        with_merge_gains: bool,
        blocks: Ints,
    ) -> tuple[PaddedTables, float, Array]:
        """Run `count_expected` in new memory, and return its counts, result and gains.

        It takes `model`, `transposed`, `visits` and `blocks`. The gains are empty unless
        `with_merge_gains`.
        """
        counts = PaddedTables._make(padded_zeros(table.shape) for table in model)
        gains = padded_zeros((self.n_states * with_merge_gains, self.n_states))
        work = BlockWorkspace.of(self.n_states)
        result = count_expected(self._rows, blocks, model, transposed, work, counts, visits, gains)
        return counts, result, gains

    def _path_counts(self, path: Ints, n_states: int, fold_of: Ints) -> StateTables:
        """Count a `path` among `n_states`, given the fold of each block in `fold_of`."""
        inputs, cells, blocks = self._rows
        rows = np.flatnonzero(~self._coded.episodes.ended[: len(path)])
        block_of = np.searchsorted(blocks[:, 0], rows, side="right") - 1
        folds = fold_of[block_of]
        states = path[rows]

        def tally(
            shape: tuple[int, ...], indices: Sequence[Ints], weights: Array | None = None
        ) -> Array:
            shape = (tuning.N_FOLDS, *shape, n_states)
            flat = np.ravel_multi_index((folds, *indices, states), shape, mode="clip")
            return np.bincount(flat, weights, math.prod(shape)).reshape(shape).astype(np.float32)

        is_first = rows == blocks[block_of, 0]
        n_groups = int(self._action_groups.max()) + 1
        n_cells = self._outputs[-1].end_cell + 1
        return StateTables(
            tally((2,), [1 * (inputs[rows] != START)], is_first),
            tally((n_groups, n_states), [inputs[rows], path[rows - 1]], ~is_first),
            reduce(np.add, (tally((n_cells,), [column]) for column in cells[rows].T)),
        )


def _extrapolated(counts: Array, earlier: Array) -> Array:
    """Repeat part of the change from `earlier`. None of the `counts` falls by over half."""
    change = tuning.INCREMENTAL_EM_MOMENTUM * (counts - earlier)
    return np.asarray(np.maximum(counts + change, counts / 2))


def _padded(tables: StateTables) -> tuple[PaddedTables, Array]:
    """Pad the `tables` and their transposed transitions, for the compiled passes."""
    padded = []
    for table in (*tables, tables.transitions.transpose(0, 2, 1)):
        padded.append(padded_zeros(table.shape))
        padded[-1][..., : table.shape[-1]] = table
    return PaddedTables._make(padded[:-1]), padded[-1]
