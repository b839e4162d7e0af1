#!/bin/bash
#SBATCH --nodes=1 --time=2
srun sh app.sh $1 | tee job.log
echo finished
