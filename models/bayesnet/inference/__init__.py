"""Inference in Bayes nets.

Read the files in this order:

    queries.py       from a network's queries to the exact algorithm, or to likelihood weighting
    elimination.py   the order of elimination, and running many rows of evidence within limits
    buckets.py       the arithmetic of bucket elimination
    schedule.py      the buckets for one pattern of gaps
"""
