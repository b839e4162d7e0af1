"""The kinds of inquiry, a folder each, and what they share. They read a store, and change nothing."""
