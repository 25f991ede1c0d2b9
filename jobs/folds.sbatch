#!/usr/bin/env bash
#SBATCH --job-name=lockstep-fold
#SBATCH --array=0-4
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
# Trains each fold as a job of its own, in RUN/foldN; on GPUs if the job has any.
#   sbatch [--array=0-4] --gpus-per-node=1 --cpus-per-gpu=12 jobs/folds.sbatch -f CONFIG -o RUN [KEY=VALUE ...]
set -euo pipefail
script=${BASH_SOURCE[0]} # SLURM runs a copy of this script, but its job record has the original path.
for _ in 1 2 3 4 5; do # Retry, because the SLURM controller may be busy.
  [ -e "${script%/*}/supervise.sh" ] || [ -z "${SLURM_JOB_ID:-}" ] ||
    script=$(scontrol show job "$SLURM_JOB_ID" | sed -n '0,/^ *Command=/s/^ *Command=\(.*\.sbatch\).*/\1/p') || sleep 5
done
jobs=${script%/*}
[ -e "$jobs/supervise.sh" ] || jobs=${LOCKSTEP_ROOT:?"source jobs/env.sh before you submit a copy of this script"}/jobs
# shellcheck source=supervise.sh
. "$jobs/supervise.sh"

fold=${SLURM_ARRAY_TASK_ID:?"submit this with sbatch, as an array"}
run=
arguments=()
while [ $# -gt 0 ]; do
  case $1 in
    -o | --output[-_]dir) run=${2:-} && shift ;;
    --output[-_]dir=*) run=${1#*=} ;;
    *) arguments+=("$1") ;;
  esac
  shift || break
done
[ -n "$run" ] || die "-o RUN is missing"
train auto "${arguments[@]}" -o "$run/fold$fold" "data.fold=$fold"
