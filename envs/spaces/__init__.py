"""Helpers for Gymnasium's spaces and their values.

- `nested.py` walks and compares spaces of any nesting.
- `batching.py` makes batches of their values, and selects rows.
- `model_spaces.py` gives a model's spaces, and converts between its codes and the observations.
- `labelled.py` reads observations that are given by label.
- `packing.py` stores spaces in archives.
"""
