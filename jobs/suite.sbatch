#!/usr/bin/env bash
#SBATCH --job-name=lockstep-suite
#SBATCH --exclusive
#SBATCH --time=00:30:00
# Runs the acceptance suite on all nodes of the job, on GPUs if it has any. The job fails if the suite does.
#   sbatch -N8 jobs/suite.sbatch --output FILE [--repeats N] [--baseline FILE --tolerance SHARE] [--dir SCRATCH]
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

plan_ranks auto
choose_launcher "${ranks:?}"
say "${launcher[*]:?} trainer bench suite $*"
exec "${launcher[@]}" trainer bench suite "$@" </dev/null
