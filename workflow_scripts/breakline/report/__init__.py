"""Figures, pages and bug reports, made from the tables alone."""
