"""Planning in a `MemoryNetwork`, without listing its states.

The planner builds a few candidate policies, from a greedy one to value iteration on an abstraction
of the state, and keeps the one that earns most in simulated episodes. `models/memory` defines the
network's terms and the letters in the shapes. Here S counts the abstract states.

Reading order
    planner.py        the `Planner`
    planning.py       the candidates, and the choice between them
    policy.py         how a candidate values the actions, in compiled code
    relevance.py      which cells of the state an abstraction should keep
    abstract_mdp.py   value iteration on an abstraction
"""
