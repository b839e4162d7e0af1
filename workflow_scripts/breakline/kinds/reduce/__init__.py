"""Cuts a deck down to the lines that its failure needs."""
