"""The family of models with a hidden discrete state: input-output hidden Markov models.

An input-output HMM is a hidden Markov model whose tables depend on an input, which here is the
action. Its outputs are the sensors' readings, the class of the reward, and whether the episode
ends. It is a POMDP with the choice of actions taken as given. Its tables have the shape
(inputs, rows, values):

    initial state   (1, 1, S)        P(s)
    transitions     (A, S, S + E)    P(s' | s, a), where the last E columns are the kinds of ending
    rewards         (A, S, C)        P(class of reward | a, and either s or s')
    emissions       (A + 1, S, O)    P(o | s', a) for each sensor, where the last input is the reset

Three nested loops fit it. The innermost is the forward-backward algorithm, which gives expected
counts. Around it, EM (Baum-Welch, and then its variational form) fits the tables for a fixed number
of states. The outermost is a split-merge search, which chooses the number of states by the ELBO.
If that finds more than a few, a faster method tries to grow the model, to as many as 400.

Reading order
    family.py                 the family's interface: which search runs, and the warm start
    search.py                 the split-merge search, with its constants and budget in tuning.py
    em.py                     a fitted model, EM and the ELBO
    forward_backward.py       inference, which knows nothing of what the weights mean; its kernels
                              are in passes.py
    components.py             what EM asks of each part of the model
    initial_state.py, transitions.py, categorical_emissions.py      the parts
    tables.py, m_step.py      the parts' conditional probability tables, and their M-step
    priors.py                 the tables' priors, and the tying of actions that do the same thing
    proposals.py, splits.py   the changes that the search tries
    growth.py                 doubling and merging the states of a large model
    incremental_em.py         EM for that model. Its data is in outputs.py, its M-step in
                              smoothing.py, and its kernels in pruned_passes.py
    constrained.py            tables that obey what the user knows
    export.py                 the result as a `DecisionNetwork`

Another kind of emission implements `components.EmissionModel` and `components.Emissions`, as
`../gaussian_hmm/emissions.py` does for real readings.

Reference: Bengio and Frasconi (1995) proposed the model. There is a tutorial on it at
https://github.com/luisdamiano/stancon18.
"""
