"""What the Snakefile and its rules call. Runs inside Snakemake."""
