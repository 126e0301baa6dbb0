"""Markov decision processes held as sparse tables.

    base.py                  `TabularModel`: what `MDP` (mdp.py) and `POMDP` (pomdp.py) share
    validation.py            from a user's arrays to checked sparse tables
    self_loops.py            the transitions of terminal states and of unavailable actions
    rewards.py, sensors.py   the checks and the layouts of the rewards, and of the observations
    table_dynamics.py        the compiled simulator, which draws by sampling.py
    storage.py, export.py    the forms for an archive, and for a .pomdp file
    toy_text.py              the tables of Gymnasium's toy-text envs
    display_tables.py        the tables that a notebook shows

Shapes use S, A and O for the numbers of states, actions and observations.
"""
