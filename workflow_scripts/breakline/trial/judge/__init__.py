"""What a trial's evidence says: its outcome, and whether its launch can be trusted."""
