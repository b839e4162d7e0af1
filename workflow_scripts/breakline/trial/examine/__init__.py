"""One more run of a trial, under a tool that shows where it goes wrong."""
