#!/usr/bin/env bash
#SBATCH --job-name=lockstep-scaling
#SBATCH --exclusive
# Measures training throughput on 1, 2, 4 ... up to all ranks. Prints a table, and writes an SVG plot next to FILE.
#   sbatch -N8 jobs/scaling.sbatch -f CONFIG --output FILE [bench.scaling=strong] [KEY=VALUE ...]
#   LOCKSTEP_RANK_COUNTS  the rank counts to measure instead, as in "1 4 12"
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

results=
previous=
for argument in "$@"; do
  [ "$previous" != --output ] || results=$argument
  [[ $argument != --output=* ]] || results=${argument#*=}
  previous=$argument
done
[ -n "$results" ] || die "--output FILE is missing"

plan_ranks auto
counts=
for ((count = 1; count < ${ranks:?}; count *= 2)); do counts+="$count "; done
for count in ${LOCKSTEP_RANK_COUNTS:-$counts$ranks}; do
  choose_launcher "$count"
  say "${launcher[*]:?} trainer bench train bench.scaling=weak $*"
  "${launcher[@]}" trainer bench train bench.scaling=weak "$@" </dev/null
done
choose_launcher 1
"${launcher[@]}" trainer bench table "$results" --plot "${results%.json}.svg" </dev/null
