"""Read POMDPX, the factored XML format of APPL SARSOP, and multiply it out into flat tables.

  document.py    the elements and the variables that they declare
  parameters.py  one table, from its entries (TBL) or its decision diagram (DD)
  reader.py      the joint tables

Reference: "PomdpX File Format (version 1.0)", in doc/POMDPX of github.com/AdaCompNUS/sarsop.
"""
