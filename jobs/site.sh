# shellcheck shell=bash
# Your cluster's settings, for all job scripts. jobs/env.sh reads this; variables that are already set take priority.

# sbatch takes these from the environment, so they apply once you have sourced jobs/env.sh.
# export SBATCH_ACCOUNT=myproject SBATCH_PARTITION=gpu SBATCH_GPUS_PER_NODE=4

# Load modules and configure the network here.
# export NCCL_SOCKET_IFNAME=ib0

: "${LOCKSTEP_LAUNCHER:=mpirun}"   # Or srun, mpiexec, or the path of one of them.
: "${LOCKSTEP_LAUNCHER_OPTIONS:=}" # More options for the launcher, separated by spaces.
: "${LOCKSTEP_SRUN_MPI:=}"         # For srun --mpi, such as cray_shasta. Default: pmix with Open MPI, pmi2 with MPICH.
: "${LOCKSTEP_RANKS_PER_NODE:=}"   # For CPU jobs, unless sbatch is given a task count. Default: one per NUMA node.
: "${LOCKSTEP_RETRIES:=3}"         # How many times a crashed job is restarted.
: "${LOCKSTEP_STAGE:=}"            # A folder on each node's local disk, such as "$TMPDIR", to copy the data to.
