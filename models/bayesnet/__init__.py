"""Discrete Bayesian networks.

    network.py      `BayesNet`, and the queries that users ask of it
    checks.py       the checks of its parents and tables
    graph.py        directed acyclic graphs, and their equivalence classes
    factors.py      the tables as kernels read them, and forward sampling
    dataset.py      rows of data as integer codes
    inference/      the answers to queries, by bucket elimination or likelihood weighting
    learning/       tables and graphs from data, with gaps and hidden variables

A family is a variable (the child) together with its parents. Variables are numbered from 0, and the
searches hold a set of variables as an integer with one bit for each: a bit mask.
"""
