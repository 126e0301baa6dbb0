"""Score-based structure learning: a Bayes net's graph, and then its tables, from data.

The graph with the best BDeu or MDL score is sought by ordering-based search or by hill climbing.
Where cells are missing, either search runs inside structural EM. Hidden variables are proposed
last, one at a time.

Reference: bnlearn's overview of structure learning algorithms,
https://search.r-project.org/CRAN/refmans/bnlearn/html/structure.learning.html.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ...numerics.checks import require_choice, require_count
from ..dataset import Data, as_dataset
from ..graph import Arc
from ..inference.queries import Seed
from ..network import BayesNet
from . import tuning
from .constraints import make_constraints
from .hidden_variables import invent_hidden
from .parameters import FitSettings, require_rows
from .scores import SCORES
from .structural_em import StructureSearch, complete, graph_of

STRUCTURE_METHODS = ("order", "hill-climb")
"""Ordering-based search, and hill climbing over arcs."""
MAX_SEARCHED_VARIABLES = 2000
"""The limit on variables. The search keeps a gain for every pair."""


def learn_structure(
    data: Data,
    *,
    method: str = "order",
    score: str | None = None,
    required: Iterable[Arc] = (),
    forbidden: Iterable[Arc] = (),
    tiers: Sequence[Sequence[str]] = (),
    max_parents: int | None = None,
    hidden: bool = False,
    trees: bool = False,
    prior: float | None = None,
    weights: ArrayLike | str | None = None,
    patience: int | None = None,
    seed: Seed = 0,
) -> BayesNet:
    """Find the graph that scores best, by structural EM if any cell is missing, and fit its tables.

    Args:
        data: a DataFrame or a `Dataset`, which may have gaps.
        method: "order" searches over orders of the variables. "hill-climb" is the textbook's
            search, which is quicker and finds poorer graphs.
        score: "bdeu" or "mdl". The default is BDeu, which recovers graphs better, but MDL for hill
            climbing. `hidden` and `trees` need MDL.
        required, forbidden: (parent, child) arcs that the graph must have, and must not.
        tiers: groups of variables, earliest first. No arc points into an earlier group.
        max_parents: the most parents that a variable may have.
        hidden: also try to invent hidden variables, named `hidden_1` and so on.
        trees: let parent states with the same distribution share a row.
        prior: the imaginary count added to each cell of the final tables. By default 0 for hill
            climbing, and otherwise 0.5, so that a new row is never impossible.
        weights: how many times each row counts, or the name of the column that says so.
        patience: the order search stops after this many fruitless perturbations in a row. The
            default is the number of variables, kept between 60 and 400.
        seed: fixes the result.

    Returns:
        The network. Its `report` says how the tables were fitted.
    """
    require_choice("method", method, STRUCTURE_METHODS)
    textbook = method == "hill-climb"
    if score is None:
        score = "mdl" if textbook or hidden or trees else "bdeu"
    require_choice("score", score, SCORES)
    if not isinstance(hidden, bool):
        raise ValueError("hidden is True or False here. learn_parameters takes named variables.")
    if (hidden or trees) and score != "mdl":
        raise ValueError("Hidden variables and trees are chosen by description length: use 'mdl'.")
    settings = FitSettings((0.0 if textbook else 0.5) if prior is None else prior)
    coded = as_dataset(data, weights=weights)
    require_rows(coded)
    coded = coded.compacted() if coded.complete else coded
    count = require_count("The number of variables", len(coded.names), most=MAX_SEARCHED_VARIABLES)
    if patience is None:
        patience = min(max(count, tuning.LEAST_ORDER_PATIENCE), tuning.MOST_ORDER_PATIENCE)
    patience = require_count("patience", patience, 0)
    constraints = make_constraints(coded, required, forbidden, tiers, max_parents)
    generator = np.random.default_rng(seed)
    search = StructureSearch(score, trees, None if textbook else patience, constraints, generator)

    graph, guess = search.run(coded)
    if hidden:
        coded, net = invent_hidden(search, coded, search.fit(coded, graph, FitSettings(), guess))
        graph = graph_of(net)
        guess = None if coded.complete else complete(coded, net, generator)
    return search.fit(coded, graph, settings, guess)
