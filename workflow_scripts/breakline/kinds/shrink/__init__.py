"""Makes a reported case as small as it can be."""
