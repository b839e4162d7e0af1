"""`breakline why`: reads a job that has failed, or hunts its failure down."""
