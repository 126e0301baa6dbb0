"""The `bayes-net` agent: model-based reinforcement learning.

It works in rounds. In each it collects episodes, fits a model to all that it has seen (which is the
job of `models/learning`), and plans in that model. The plan then guides the next round's episodes.

Reading order
    agent.py             the rounds, and the agent's public interface
    experience.py        its episodes, and the fitting of a model to them
    policy.py            a learned model, with the filter and planner that act on it
    families.py          what is particular to acting in each family of models
    acting.py            that policy as an agent
    data_collection.py   playing episodes with a mix of the plan and exploration
    exploration.py       count-based exploration
    travel.py            directed exploration in a model with many hidden states
    continuous_exploration.py   exploration in a model with a continuous state
    imitation.py         repeating episodes that won a rare reward
    restarts.py          cutting episodes short where only their beginnings teach anything
    race.py              choosing the final plan by real episodes
    diagnosis.py         saying what the model fails to predict
    tuning.py            the constants of the rounds and of exploration
    observations.py      from a Gymnasium space to columns of numbers
    labels.py            readings and actions by name, for an agent that learned from a log
    logs/                reading and recording logs of episodes
    offline/             from a log's episodes to a safe policy and its value
"""
