#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=10
# job.sbatch: runs an MPI program over Ripstop under Slurm: sbatch job.sbatch ./app [ARGUMENT...]

# Load your MPI here. With the module for Ripstop loaded after it, a plain srun will do.

# Each rank says at its end which links carried it.
export FI_RIPSTOP_REPORT=1

# Open MPI meets through PMIx. For MPICH and Intel MPI, use --mpi=pmi2.
ripstop run srun --mpi=pmix "$@"
