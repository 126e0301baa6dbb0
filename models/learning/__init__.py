"""Learning a model of a world from episodes of observations, actions and rewards.

The learner is given episodes and nothing else: it is not told whether the world has a hidden state,
nor how many values that state has. It fits the best member of each *family* of models, compares
them by Bayesian model selection, and exports the winner as an ordinary model that every filter and
planner accepts. `agents/model_based` collects the episodes and acts on the result.

Reading order
    episodes.py      the data, as flat arrays with a row for each observation
    family.py        the interface of a family of models: fit, score, export
    selection.py     the list of families, and the choice between them
    columns.py       from the numbers of an observation to discrete sensors (with binning.py and
                     relevance.py)
    coded.py         the discrete data that the scores are probabilities of
    dirichlet.py     the marginal likelihood of a table, of which every score is a sum
    constraints.py   what the user knows of the model in advance
    observed/        the family in which the observation is the state: an MDP, or a dynamic Bayes
                     net over the sensors
    memory/          the family whose state is a few functions of the history, such as delays and
                     counts, which a structure search chooses
    hmm/             the family with a hidden discrete state: an input-output hidden Markov model,
                     fitted by variational EM inside a split-merge search
    gaussian_hmm/    the same with real readings, which have a density in each state; densities.py
                     puts its score on the others' scale
    state_space/     the family with a continuous state, by system identification
    penalties.py     what a planner takes off the rewards of a model that has little data
    model_inputs.py  from new readings to what a learned model's filter takes
    relabel.py       reordering and renaming a learned model's hidden states

Notation, for the shapes of arrays
    N   rows of data: one for each reset, and one for each step
    A   actions
    K   columns of an observation or, once they are coded, sensors
    O   values of one sensor
    C   classes of reward, for the steps after which the episode goes on
    E   kinds of ending, which are the classes of reward of the steps that terminate an episode
    S   hidden states

    In formulas, action a takes the world from state s to state s', pays the reward r and shows the
    observation o. Scores are natural logarithms of probabilities, in nats, and higher is better.

To add a family, write a subfolder with a subclass of `family.ModelFamily`, and list that class in
`selection.FAMILIES`. `agents/model_based/families.py` then says how an agent acts in its models.
"""
