"""The front door for Snakemake: what the Snakefile asks, and the stages that its rules run."""
