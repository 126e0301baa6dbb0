"""Independent component analysis (ICA).

Read the files in this order:

    estimator.py           `ICA`, with scikit-learn's interface from conventions.py
    checks.py              what it accepts as samples and as options
    whitening.py           from channels to uncorrelated signals
    separation.py          runs a solver, then orders and judges its components
    newton.py, sgd.py      the two solvers
    source_statistics.py   the densities that they fit, and the test for Gaussian components
    blocks.py              passes over a long recording
    columns.py             which of a table's columns are channels
"""
