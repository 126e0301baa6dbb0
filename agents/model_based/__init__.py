"""The `bayes-net` agent: model-based reinforcement learning.

It works in rounds. In each it collects episodes, fits a model to all that it has seen (which is the
job of `models/learning`), and plans in that model. The plan then guides the next round's episodes.

Reading order
    agent.py                    the agent's public interface, and its saving
    rounds.py                   one call of `learn`, with its constants in tuning.py
    experience.py               its episodes, and the fitting of a model to them
    observations.py             from a Gymnasium space to columns of numbers
    policy.py                   a learned model, with the filter and planner that act on it
    families.py                 what is particular to acting in each family of models
    acting.py                   that policy as an agent
    data_collection.py          playing the episodes of a round
    behaviour_policy.py         the mix of the plan and exploration that plays them
    exploration.py              count-based exploration
    goal_exploration.py         goal-directed exploration, in a model with many hidden states
    continuous_exploration.py   the behaviour policy for a continuous state or real actions
    imitation.py                repeating episodes that won a rare reward
    restarts.py                 cutting episodes short where only their beginnings teach anything
    race.py                     choosing the final plan by real episodes
    diagnosis.py                saying what the model fails to predict
    labels.py                   readings and actions by name, for an agent that learned from a log
    column_names.py             the names that have a role in a log, which no reading may take
    logs/                       reading and recording logs of episodes
    offline/                    from a log's episodes to a safe policy and its value
"""
