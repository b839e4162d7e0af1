"""Reports for upstream, and their scripts."""
