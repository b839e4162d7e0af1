"""From a reported case to the smallest that fails in the same way. Pure."""
