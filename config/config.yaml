# The defaults. A breakline.yaml in the working folder overrides them, and --config overrides both.
# docs/reference.md describes every key.

studies: []            # files or built-in names; empty for the built-in studies that fill no GPU
campaign: default
results: results

# Your Slurm site.
slurm_account:
slurm_partition:
slurm_gpu_partition:
slurm_qos:
slurm_mpi:             # one of `srun --mpi=list`, if not the site's default
