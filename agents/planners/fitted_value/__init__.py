"""Control in a learned `StateSpaceModel`: fitted value iteration, and then a short look-ahead.

The filter's mean is treated as the state of an MDP. It moves as the model predicts, plus the random
correction that the next reading will make. A neural network learns that MDP's value from simulated
episodes, which is how the planner sees far enough to balance for ever or to swing up. Each decision
then compares a few short plans, and values their ends by the network. For that combination, see
Lowrey et al. (2019), "Plan online, learn offline", arXiv:1811.01848.

The spread of the belief is ignored, so the planner never acts in order to find something out.

Reading order
    mean_mdp.py          the MDP over the filter's mean, for the task's reward or for novelty
    value_iteration.py   the value network, the actor for real actions, and their training
    regulator.py         the exact answer for linear dynamics and a quadratic reward
    planner.py           the look-ahead, and the `Planner`

Shapes use B for the states of a batch, D for a state's dimension, F for an action's features and C
for the candidates among which an action is chosen. Everything is float32, for speed.
"""
