"""Model selection: fit each family of models to the episodes, and choose between them.

The choice is Bayesian. Each family's score is the log marginal likelihood of the data, in which the
parameters are integrated out, so a larger model wins only if it predicts better by more than its
parameters cost. We take the simplest family whose score is close to the best.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ..numerics.arrays import Floats
from .columns import Sensor
from .episodes import Episodes
from .family import LearningProblem, Model, ModelFamily, TrainingData, WarmStart
from .gaussian_hmm.family import GaussianHMMFamily
from .hmm.family import HMMFamily
from .memory.family import MemoryFamily
from .observed.family import ObservedFamily
from .state_space.family import StateSpaceFamily

FAMILIES: tuple[type[ModelFamily], ...] = (
    StateSpaceFamily,
    ObservedFamily,
    MemoryFamily,
    GaussianHMMFamily,
    HMMFamily,
)
"""Every family, from the simplest to the most complex. They are fitted in this order. A
continuous state comes first, since it has the fewest parameters where it applies."""

MAX_READINGS_FOR_HIDDEN_STATE = 256
"""If the sensors have more values than this between them, a hidden state is sought only if the user
asks for one. The search could not find enough states to explain them. A round number."""
_SIMPLICITY_MARGIN = 15.0
"""The nats by which a family must beat a simpler one. Scores are only approximate, and a simpler
model is easier to plan in. A round number."""
_OUTCLASSED_DEFICIT = 150.0
"""A family that is simpler than the winner, and so many nats behind, is outclassed: more data
favour the more complex one further. A round number."""
_OUTCLASSED_DEFICIT_PER_ROW = 0.03
"""It must also be behind by so many nats for each row. A round number."""
_LOSER_EFFORT = 0.5
"""The fraction of the effort that a family gets if another won the last time. A round number."""


class LearnedModel(NamedTuple):
    """The result of learning.

    Attributes:
        family: the family that was chosen.
        model: its model.
        sensors: the columns that the model reads, and how it codes them.
        has_gaps: whether one of those readings was ever missing when an action had to be chosen.
        warm_starts: by the name of each family that has one, where its next fit starts.
        reason: which family was chosen and why, in sentences for the user.
        penalties: (A,) or (S, A): what the planner takes off the model's rewards for want of data,
            if anything. See `penalties.py`.
        outclassed: the names of the simpler families that lost by far. It is not saved.
    """

    family: type[ModelFamily]
    model: Model
    sensors: list[Sensor]
    has_gaps: bool
    warm_starts: Mapping[str, WarmStart]
    reason: str
    penalties: Floats | None = None
    outclassed: Collection[str] = ()

    def to_content(self) -> dict[str, Any]:
        """Return everything but the model, which is saved with its planner, for an archive."""
        return {
            "family": self.family.name,
            "sensors": self.sensors,
            "has_gaps": self.has_gaps,
            "warm_starts": self.warm_starts,
            "reason": self.reason,
            "penalties": self.penalties,
        }

    @classmethod
    def from_content(cls, model: Model, content: Any) -> "LearnedModel":
        """Rebuild the result from its `model` and the `content` that `to_content` gave."""
        if not isinstance(content, Mapping):
            content = _migrated(*content)
        families = {family.name: family for family in FAMILIES}
        sensors = [Sensor(*each) for each in content["sensors"]]
        family = families[content["family"]]
        reason = content.get("reason", f"{family.description}.")  # 0.1.0 kept none.
        penalties = content.get("penalties")  # In 0.1.0 they were part of the model's rewards.
        has_gaps = content["has_gaps"]
        return cls(family, model, sensors, has_gaps, content["warm_starts"], reason, penalties)


def _migrated(sensors: Any, is_observed: bool, has_gaps: bool, hmm: Any) -> dict[str, Any]:
    """Convert the list of `sensors`, `is_observed`, `has_gaps` and `hmm` that 0.1.0 saved."""
    warm_starts = {HMMFamily.name: {"path": hmm[0], "reward_on_arrival": hmm[1]}} if hmm else {}
    return {
        "family": ObservedFamily.name if is_observed else HMMFamily.name,
        "sensors": sensors,
        "has_gaps": has_gaps,
        "warm_starts": warm_starts,
    }


def learn_model(
    problem: LearningProblem,
    episodes: Episodes,
    last: LearnedModel | None,
    effort: float,
    rng: Generator,
    skipped: Collection[str] = (),
) -> LearnedModel:
    """Fit the families, choose one, and export its model.

    Args:
        problem: the columns, the actions and the constraints.
        episodes: all the experience, with its readings as numbers.
        last: what was learned from the first of these episodes, if anything.
        effort: the work that each family's search may do; see `ModelFamily.fit`.
        rng: the source of every random choice.
        skipped: the names of families to leave out, because they were outclassed on fewer rows.

    Returns:
        The chosen model.
    """
    data = TrainingData(problem, episodes)
    fits: list[ModelFamily] = []
    for family in FAMILIES:
        if family.name in skipped or not _is_worth_fitting(family, data, fits):
            continue
        warm_start = last.warm_starts.get(family.name) if last else None
        fraction = _LOSER_EFFORT if last and last.family is not family else 1.0
        fit = family.fit(data, warm_start, fraction * effort, rng)
        if fit is not None:
            fits.append(fit)
            if fit.is_conclusive:
                break
    chosen = fits[-1]
    evidence = chosen.earlier_evidence or "No other family of models suits these data and options."
    outclassed = set(skipped)
    if len(fits) > 1 and not chosen.is_conclusive:
        chosen, scores, lead, deficits = _simplest_of_the_best(fits)
        listed = "; ".join(f"{name}, {score}" for name, score in scores.items())
        evidence = f"The log-probability of the data under each family, in nats, was: {listed}."
        chosen.record_win(lead, evidence)
        hopeless = max(_OUTCLASSED_DEFICIT, _OUTCLASSED_DEFICIT_PER_ROW * len(episodes.actions))
        simpler = fits[: fits.index(chosen)]
        outclassed |= {fit.name for fit in simpler if deficits.get(fit.name, 0) > hopeless}
    elif skipped and not chosen.is_conclusive:
        evidence = "Every other family that suits these data was far behind on part of them."
    learned = _exported(chosen, episodes, f"{chosen.description}. {evidence} {chosen.details()}")
    warm_starts = {fit.name: start for fit in fits if (start := fit.warm_start()) is not None}
    return learned._replace(warm_starts=warm_starts, outclassed=outclassed)


def refit_model(
    problem: LearningProblem,
    episodes: Episodes,
    last: LearnedModel,
    rng: Generator,
    first_row: int = 0,
) -> LearnedModel | None:
    """Estimate a model's parameters from other episodes, and keep its family.

    Args:
        problem, episodes, rng: as for `learn_model`.
        last: the model to start from.
        first_row: the row of the data of `last` at which `episodes` begin. They may end before
            those data do, or after.

    Returns:
        The new model, or None if the family does not suit these episodes.
    """
    name = last.family.name
    rows = slice(first_row, first_row + len(episodes.actions))
    start = {
        key: value[rows] if key.endswith("path") else value
        for key, value in last.warm_starts.get(name, {}).items()
    }
    fit = last.family.refit(TrainingData(problem, episodes), start or None, rng)
    if fit is None:
        return None
    learned = _exported(fit, episodes, last.reason)
    return learned._replace(warm_starts={**last.warm_starts, name: fit.warm_start() or {}})


def _exported(fit: ModelFamily, episodes: Episodes, reason: str) -> LearnedModel:
    """Export a `fit` to some `episodes`, with this `reason`, and no warm starts yet."""
    model, sensors, penalties = fit.export()
    read_before_acting = episodes.readings[episodes.steps - 1][:, [s.column for s in sensors]]
    has_gaps = bool(np.isnan(read_before_acting).any())
    return LearnedModel(type(fit), model, sensors, has_gaps, {}, reason.strip(), penalties)


def _is_worth_fitting(
    family: type[ModelFamily], data: TrainingData, fits: Sequence[ModelFamily]
) -> bool:
    """Whether to fit a `family` to the `data`, given the `fits` of the families before it."""
    if not (family.has_numbered_hidden_states and fits):
        return True
    is_found = any(fit.has_numbered_hidden_states for fit in fits)
    return not is_found and sum(data.coded.sizes) <= MAX_READINGS_FOR_HIDDEN_STATE


def _simplest_of_the_best(
    fits: Sequence[ModelFamily],
) -> tuple[ModelFamily, dict[str, str], float, dict[str, float]]:
    """Return the first fit whose score is within the margin of every later one's.

    The second result gives each family's score in words, since a loser's may be only a bound. The
    third is the winner's lead over the later fits, in nats. The fourth is at least how far each
    fit lies behind the best of the later ones.
    """
    names = {fit.name for fit in fits}
    rivals = [fit for fit in fits if fit.reduces_to() not in names]
    chosen = rivals.pop()
    best_score = chosen.score() if rivals else -np.inf
    scores = {fit.name: f"the same model as {fit.reduces_to()}" for fit in fits}
    scores[chosen.name] = f"{best_score:,.0f}" if rivals else "not needed"
    lead = 0.0
    deficits = {}
    for fit in reversed(rivals):
        threshold = best_score - _SIMPLICITY_MARGIN
        score = fit.score(threshold)
        deficits[fit.name] = best_score - score
        scores[fit.name] = f"{score:,.0f}" if score >= threshold else f"under {threshold:,.0f}"
        if score >= threshold:
            chosen = fit
            lead = score - best_score
            best_score = max(best_score, score)
    return chosen, scores, lead, deficits
