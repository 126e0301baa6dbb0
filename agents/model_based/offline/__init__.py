"""Offline reinforcement learning: a safe policy from fixed episodes, and what it is worth.

Nothing here depends on the family of the model. It needs only a model that can be simulated, and a
filter whose beliefs summarise the history. docs/log-values.md explains the method.

Reading order
    learner.py         the whole procedure
    fitting.py         the search for a model on growing samples, and the fits to each half
    replay.py          the logged episodes, as the model's filter sees them
    support.py         how many logged steps bear on an action in a situation
    basis.py           the smooth features with which beliefs are compared
    behaviour.py       what the log's authors usually did in a situation
    persistence.py     how long they kept repeating an action
    safe_planner.py    safe policy improvement with baseline bootstrapping
    simulation.py      the policy's episodes in the model
    linear_values.py   value functions, by least-squares temporal differences
    policy_value.py    the doubly robust estimate of the policy's return
    lumping.py         whether the model may lump states in a way that the log cannot show
    logged_value.py    the estimate of the logged behaviour's return
    estimate.py        an estimate with its interval
    thin_support.py    where the policy acts on little evidence, in words
    held_out.py        how well a model predicts steps that it was not fitted to
"""
