"""Playing agents through episodes, to score them, to explain them or to record them.

Start with `evaluate.py`, whose loop is in `batch_loop.py`. `env_batches.py` makes any env fit that
loop, and `external_policy.py` any agent. `explain.py` prices the decisions that `decision_log.py`
keeps, by the method of `advantages/`. `playthrough.py` plays one episode for `record.py` and for
the viewer.
"""
