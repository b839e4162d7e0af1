"""The words and figures of each kind of inquiry, in a module of its name."""
