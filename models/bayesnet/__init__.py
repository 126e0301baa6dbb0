"""Bayes nets over discrete variables: inference, learning, files and pictures."""
