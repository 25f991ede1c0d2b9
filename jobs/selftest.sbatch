#!/usr/bin/env bash
#SBATCH --job-name=lockstep-selftest
#SBATCH --time=00:05:00
# Checks collectives, graph replay and resume on your own allocation. Run jobs/setup.sh first.
#   sbatch -N2 --gpus-per-node=4 --cpus-per-gpu=2 jobs/selftest.sbatch [KEY=VALUE ...]   one rank per GPU
#   sbatch -N2 --ntasks-per-node=4 jobs/selftest.sbatch                                  on CPUs
#   jobs/selftest.sbatch                                                                 here, without SLURM
set -euo pipefail
script=${BASH_SOURCE[0]}
if [ ! -e "$(dirname "$script")/env.sh" ]; then
  # SLURM runs a copy of this file. Its record of the command may have the arguments after the path.
  script=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's/^ *Command=\(.*\.sbatch\).*/\1/p')
fi
here=$(dirname "$script")
. "$here/env.sh"
. "$here/common.sh"
have trainer || die "trainer is not built; run $here/setup.sh, with LOCKSTEP_CUDA=1 for GPUs"

if [ -n "${SLURM_JOB_ID:-}" ]; then gpus=${SLURM_GPUS_ON_NODE:-0}; else gpus=$(count_gpus); fi
if [ "$gpus" -gt 0 ]; then
  ranks=(--map-by "ppr:$gpus:node:oversubscribe")
  [[ " $* " == *" train.device=cpu "* ]] || set -- train.transport=nccl "$@" # Test NCCL even with one rank.
else
  ranks=(-np "${SLURM_NTASKS:-$((2 * ${SLURM_JOB_NUM_NODES:-1}))}" --oversubscribe)
fi
exec mpirun "${ranks[@]}" --bind-to none trainer selftest -f "$LOCKSTEP_ROOT/config/selftest.yaml" "$@"
