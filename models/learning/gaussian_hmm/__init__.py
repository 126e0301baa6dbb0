"""The family with a hidden discrete state and real-valued readings.

It is the input-output HMM of `../hmm`, fitted by the same split-merge search, with another kind of
emission. The smooth readings of a row are jointly Student's t in each state, with a share of
outliers, as `gaussian_pomdp/student.py` describes. Discrete sensors keep their tables, and so does
a real reading that shows only a few distinct levels. The result is a `GaussianPOMDP`.

Reading order
    family.py      the family's interface, and the search's starts
    emissions.py   the component that EM and the search are given
    prior.py       the prior of the means and covariances, and their marginal likelihood
    births.py      further proposals, which give a rare state to rows that no other explains
    export.py      the result as a `GaussianPOMDP`

The search looks at binned readings to propose its splits, but only the real ones judge them.
"""
