# %% [markdown]
# # Bayes nets: reasoning about many variables
#
# A table of the joint distribution of 30 binary variables has a billion entries. A **Bayes net**
# needs far fewer. It is a directed acyclic graph with a small table $P(x_i \mid \text{parents}_i)$
# at each node, and the joint distribution is the product of those tables. This tutorial builds a
# net, asks it questions, and then learns it back from data.
#
# ## Build a net
#
# A robot tries to lift a block. Its arm moves only if the battery is charged, and seldom unless the
# block is liftable. A gauge shows the battery's charge, with some errors. Each table has an axis
# for each parent, and a last one for the variable itself.

# %%
import numpy as np
import pandas as pd

from beliefgym.models import BayesNet

net = BayesNet(
    states={name: ["yes", "no"] for name in ("battery", "liftable", "gauge", "moves")},
    parents={"gauge": ["battery"], "moves": ["battery", "liftable"]},
    tables={
        "battery": [0.95, 0.05],
        "liftable": [0.7, 0.3],
        "gauge": [[0.95, 0.05], [0.1, 0.9]],
        "moves": [[[0.9, 0.1], [0.05, 0.95]], [[0, 1], [0, 1]]],
    },
)
net

# %% [markdown]
# ## Ask it questions
#
# `query` gives the exact distribution of a variable, given any evidence. The arm does not move. Is
# the block liftable?

# %%
net.query("liftable", given={"moves": "no"})

# %% [markdown]
# The probability has fallen from 0.7 to 0.26. Now watch what the gauge does to it.

# %%
cases = {
    "nothing": {},
    "the gauge shows empty": {"gauge": "no"},
    "the arm does not move": {"moves": "no"},
    "both": {"moves": "no", "gauge": "no"},
}
liftable = pd.Series({case: net.query("liftable", given)["yes"] for case, given in cases.items()})
liftable.round(2).rename_axis("evidence").to_frame("P(liftable)")

# %% [markdown]
# By itself the gauge says nothing about the block, since the two are independent. But once the arm
# has failed, an empty battery would account for that, so the block becomes more likely to be
# liftable again. This is called **explaining away**: two independent causes become dependent when
# their common effect is known.
#
# ## Learn the tables
#
# Suppose that we know the graph, and have records in place of the tables. We draw 5,000 records
# from the net, and lose a fifth of the cells at random, as real records do.

# %%
records = net.sample(5000, seed=0)
records = records.mask(np.random.default_rng(1).random(records.shape) < 0.2)
records.head()

# %% [markdown]
# With complete records, learning a table is counting. With gaps, `learn_parameters` uses
# **expectation-maximisation** (EM): it infers the missing cells from the current tables, counts
# again with those probabilities, and repeats. No record is thrown away. `prior=1` adds one
# imaginary record to each count, so that nothing unseen is called impossible.

# %%
from beliefgym.models import learn_parameters

fitted = learn_parameters(net.arcs, records, prior=1)
fitted

# %% [markdown]
# These are close to the true tables. The rows for an empty battery are the least sure, because only
# one record in twenty has one.
#
# ## Learn the graph
#
# `learn_structure` searches over graphs too. Its score rewards a good fit and charges for
# complexity, so it keeps an arc only if the records support it.

# %%
from beliefgym.models import compare_graphs, learn_structure

learned = learn_structure(records, seed=0)
learned.plot()

# %% [markdown]
# Data cannot settle the direction of every arc. "Battery → gauge" and "gauge → battery" describe
# exactly the same distributions, so an arrow alone is not a cause. The two arrows into `moves` can
# be settled, because only that shape gives explaining away. `compare_graphs` allows for this: a
# distance of 0 means that the two graphs claim the same independences.

# %%
compare_graphs(learned.arcs, net.arcs).distance

# %% [markdown]
# ## Try it
#
# - Ask for `net.most_probable({"moves": "no"})`, the likeliest account of the failure.
# - Learn the graph from `records[:50]`. Which arcs are lost?
# - Tell the search which variables come first, with
#   `tiers=[["battery", "liftable"], ["gauge", "moves"]]`.
#
# Next, an agent [learns a world](learning_a_world.py) as a Bayes net, and plans in it. The manual
# has more on [Bayes nets](../bayes-nets.md), including their files and hidden variables.
