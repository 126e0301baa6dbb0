"""Dynamic Bayes nets whose state is a set of functions of the history.

A `MemoryNetwork` remembers a few things about the episode so far, such as the reading 32 steps ago
or how often an action was taken. Decision trees over those give the reward, the ending and the next
readings. `models/learning/memory` learns such a network, and `agents/planners/memory` plans in it.

Reading order
    variables.py     what can be remembered, and the numbering of the signals that it is made from
    trees.py         conditional probability tables as decision trees
    network.py       the model
    registers.py     the variables in compiled form, and their updates
    hidden.py        the variable that is a belief about a small hidden Markov chain
    dynamics.py      one compiled step of the model
    filter.py        the exact filter, which only updates the registers
    description.py   the model in words

Shapes use A for the actions, K for the sensors, C for the classes of reward, V for the variables,
D for the cells of a state, and B for the states of a batch.
"""
