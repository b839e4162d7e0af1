"""Running and recording trials. Runs on compute nodes: no pandas, matplotlib or Snakemake."""
