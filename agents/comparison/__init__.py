"""Comparing agents across worlds and seeds: studies, their statistics and their folders.

A study goes through these files in order, and `compare.py` drives it.

- `specs.py` and `study.py` say what to compare, and `building.py` builds it.
- `schedule.py` lists the `jobs.py` that are still to do, and `execution.py` runs them.
- A run is `training.py` and `scoring.py`, which takes out noise with `control_variates.py`.
- Each job gives one of `records.py`, which `folder.py` keeps.
- `results.py` makes tables of the records, with the intervals of `samples.py` and `statistics.py`.
"""
