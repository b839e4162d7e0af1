"""Where a measurement jumps off its own trend. Pure."""
