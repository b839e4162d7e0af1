"""Which value to try next, and what the values tried so far show. Pure."""
