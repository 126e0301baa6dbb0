"""Splits an episode's return into the cost of the agent's decisions, and noise of mean zero.

Take any function V_t(b) of the step t and of the exact belief b, which is 0 once the episode has
ended or reached its time limit. Looking one step ahead in the model gives

    Q_t(b, a) = r(b, a) + discount * E[V_(t+1)(b') | b, a],

where r is the expected reward. The cost of a decision is V_t(b) - Q_t(b, a), which is minus its
advantage. The discounted return of every episode is then exactly

    E[V_0] - (the discounted sum of the costs) + (reward noise) + (value noise).

The reward noise is the discounted sum of each reward minus r(b, a). The value noise is that of each
V_t(b) minus what it was expected to be a step earlier. Both have mean zero for any agent that acts
on the model's observations, or on less, however good or bad V is. So they are control variates:
taking them from the return leaves its mean, and removes most of its variance if V is near the
agent's own values. With the solver's V, E[V_0] is the lower bound on the optimum, and so the costs
add up to the regret, within the solver's gap.

  values.py            what a value function gives, and that of an MDP
  belief_values.py     that of a POMDP, which looks ahead with the vectors of alpha_vectors.py
  choice.py            which value function suits an env
  decomposition.py     the noise and the costs of an evaluation's episodes
  linear_quadratic.py  the noise in a linear Gaussian model, where the costs have a closed form
  mistakes.py          the costs, grouped by situation

Shapes use S for the states, O for the observations, N for the alpha vectors, and B for the episodes
that are valued together.
"""
