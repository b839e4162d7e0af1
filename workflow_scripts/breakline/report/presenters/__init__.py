"""The words and figures of each kind of inquiry."""
