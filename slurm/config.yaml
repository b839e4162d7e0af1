# `snakemake --profile slurm`. Account, partition and MPI flavour belong in config/config.yaml.
executor: slurm
jobs: 50
keep-going: true

# sacct needs slurmdbd, and with it a cancelled job is never seen to end.
slurm-status-command: squeue
# Slurm would rerun a job that Snakemake has already given up and replaced.
slurm-no-requeue: true
slurm-init-seconds-before-status-checks: 8
seconds-between-status-checks: 8

# On a shared file system a job's output may take a while to show on the login node.
latency-wait: 60

default-resources:
  mem_mb: 2048
  runtime: 30
