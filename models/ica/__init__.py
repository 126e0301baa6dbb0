"""Independent component analysis: the estimator, its solvers, and files of signals."""
