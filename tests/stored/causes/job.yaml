command: sbatch job.sh {n}
search: {n: 1..64}
effort: quick
