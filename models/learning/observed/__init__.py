"""The family of models in which the observation is the state.

With nothing hidden, learning is counting. What remains to find is structure.

Reading order
    family.py     the family's interface, and when the question of a hidden state is already settled
    flat.py       one sensor: a tabular MDP
    factored.py   several sensors: a dynamic Bayes net, whose arcs a structure search finds
    rewards.py    its reward, as a sum of small tables
    gaps.py       what both do about missing readings
"""
