"""The family of memory networks: a structure search for what to remember, and what depends on it.

`models/memory` defines the model and its terms: signal, variable, feature and tree. Read it first.
The search grows one decision tree for each thing that a step draws. A tree may test thousands of
possible memory variables, so a cheap screening picks the few that are offered to it.

Reading order
    family.py             the family's interface, its score and its warm start
    search.py             the search: screen, grow, prune
    history.py            the episodes as signals, from which any variable can be computed
    growing.py            growing one tree over given features
    splits.py             the best split of one of its nodes
    variable_kinds.py     the variables that can be listed
    latches.py            those that cannot: latches, which a local search finds
    hidden_variables.py   beliefs about small hidden Markov chains, which EM fits
    candidates.py         a sample of all those, with the tests to run on it
    screening.py          running those tests

Scores and code lengths are in nats.
"""
