"""The library that every process of a trial preloads, and what it notes."""
