#!/bin/bash
#SBATCH --job-name=melt
#SBATCH --nodes=2 --ntasks-per-node=1
#SBATCH --time=00:05:00

cd "$SLURM_SUBMIT_DIR"
if [ -e melt.done ]; then
    echo "nothing left to do"
    exit
fi
rm -rf dumps
mkdir dumps "run_$SLURM_JOB_ID" || exit
srun --mpi=pmix lmp -in in.melt -log "run_$SLURM_JOB_ID/log.lammps" && touch melt.done
echo "finished"
