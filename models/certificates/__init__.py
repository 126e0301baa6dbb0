"""Certificates: files that prove a solver's bounds, and the program that checks them.

  verify.py     the inequalities that prove the bounds, as docs/reference/certificates.md explains
  tables.py     the model's tables as those inequalities read them, and the bound on round-off
  contents.py   what a certificate holds, and reading one that may be malformed
  writer.py     from a solution to a certificate

The first three are what a reader has to trust. They import nothing from `solvers`.
"""
