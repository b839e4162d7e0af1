"""Whether stored trials still count after a change."""
