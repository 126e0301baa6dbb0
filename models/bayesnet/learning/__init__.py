"""Learning a Bayes net's parameters and structure from a table of cases.

Read the files in this order:

    parameters.py         `learn_parameters`: tables for a known graph
    em.py                 the iterations of expectation-maximisation (EM), for data with gaps
    structure.py          `learn_structure`: its options, and the order of its stages
    scores.py             the BDeu and MDL scores of a family
    counting.py           the kernels that count and score families
    constraints.py        required and forbidden arcs
    hill_climb.py         greedy search over arcs
    order_search.py       ordering-based search, which is the default
    parent_choice.py      one variable's best parents under an order
    structural_em.py      either search on data with gaps
    trees.py              tree-shaped tables
    hidden_variables.py   the search for variables that no row shows
    identifiability.py    whether such a variable is more than a compression of tables
    tuning.py             the constants of all those heuristics

A graph is a list with each variable's parents as a bit mask.
"""
