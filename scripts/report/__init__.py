"""A comparison as people read it: tables in the terminal, figures, and a web page."""
