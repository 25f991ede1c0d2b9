# shellcheck shell=bash
# Decides how many ranks run on each node, and builds the command that starts them, for any MPI.

visible_cpus() { env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc; }
# The CPUs that the cgroup allows. Launchers bind within those, and ignore a narrower affinity mask.
allowed_cpus() { taskset --cpu-list "$(cat /sys/devices/system/cpu/online)" env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc; }
least() { sort -n | sed -n 1p; }

# Nodes may differ, and the ranks are laid out for the smallest.
gpus_per_node() {
  [ -n "${SLURM_JOB_ID:-}" ] || { count_gpus && return; }
  {
    echo "${SLURM_GPUS_ON_NODE:-0}"
    # Each line for a set of nodes ends like GRES=gpu:a100:2(IDX:0-1),gpu:h100:1(IDX:2).
    scontrol --details show job "$SLURM_JOB_ID" 2>/dev/null | sed -n 's/([^)]*)//g; s/^ *Nodes=.* GRES=//p' |
      awk -F, '/gpu/ { n = 0; for (i = 1; i <= NF; i++) if ($i ~ /^gpu/) { sub(/.*[:=]/, "", $i); n += $i }; print n }' || true
  } | least
}

# SLURM lists the CPUs of the job's nodes as in 72(x2),36.
cpus_per_node() {
  echo "${SLURM_JOB_CPUS_PER_NODE:-${SLURM_CPUS_ON_NODE:-$(visible_cpus)}}" | sed 's/([^)]*)//g' | tr , '\n' | least
}

# Prints how many of the CPUs that cpus_per_node counts make one core. SLURM may count cores or hardware threads.
cpus_per_core() {
  local cpus sockets cores
  if [ -n "${SLURM_THREADS_PER_CORE:-}" ]; then
    echo "$SLURM_THREADS_PER_CORE"
  elif [ -n "${SLURMD_NODENAME:-}" ] &&
    read -r cpus sockets cores < <(sinfo --noheader --Node --nodes="$SLURMD_NODENAME" --format='%c %X %Y' 2>/dev/null); then
    echo $((cpus > sockets * cores ? cpus / (sockets * cores) : 1))
  else
    LC_ALL=C lscpu | awk -F: '/^ *Thread\(s\) per core/ && !threads { threads = $2 + 0 } END { print threads ? threads : 1 }'
  fi
}

# plan_ranks cpu|gpu|auto: sets `ranks`, `ranks_per_node` and `cpus_per_rank`.
plan_ranks() {
  local nodes=${SLURM_JOB_NUM_NODES:-1} gpus cpus numa_nodes=(/sys/devices/system/node/node[0-9]*)
  gpus=$(gpus_per_node) cpus=$(cpus_per_node)
  [ "$1" != gpu ] || [ "$gpus" -gt 0 ] || die "this job has no GPUs; pass sbatch --gpus-per-node=N, or see jobs/site.sh"
  if [ "$1" != cpu ] && [ "$gpus" -gt 0 ]; then
    ranks=$((nodes * gpus))
    [ "${SLURM_GPUS_ON_NODE:-$gpus}" = "$gpus" ] || say "the nodes have different numbers of GPUs, so each uses only $gpus"
  else
    local most=$((${#numa_nodes[@]} < cpus ? ${#numa_nodes[@]} : 1))
    ranks=${SLURM_NTASKS:-$((nodes * ${SLURM_NTASKS_PER_NODE:-${LOCKSTEP_RANKS_PER_NODE:-$most}}))}
  fi
  ranks_per_node=$(((ranks + nodes - 1) / nodes))
  cpus_per_rank=$((cpus / ranks_per_node))
  cpus_per_rank=$((${SLURM_CPUS_PER_TASK:-$cpus_per_rank} < cpus_per_rank ? SLURM_CPUS_PER_TASK : cpus_per_rank))
  cpus_per_rank=$((cpus_per_rank > 0 ? cpus_per_rank : 1))
}

# Prints whose launcher a program is: open-mpi, hydra (that of MPICH, MVAPICH and Intel MPI) or other.
kind_of_launcher() {
  case $("$1" --version 2>&1 || true) in
    *"Open MPI"* | *OpenRTE*) echo open-mpi ;;
    *HYDRA* | *"Intel(R) MPI"*) echo hydra ;;
    *) echo other ;;
  esac
}

srun_command() {
  local protocol=$LOCKSTEP_SRUN_MPI
  if [ -z "$protocol" ]; then
    # The mpirun on the PATH may belong to another MPI than the trainer, and a Cray has none.
    case $(trainer --version 2>&1 || true) in
      *"Open MPI"*) protocol=pmix ;;
      *CRAY*) ;;
      *MPICH* | *"Intel(R) MPI"*) protocol=pmi2 ;;
    esac
  fi
  # Some SLURM versions do not pass --cpus-per-task on to srun, or do not end a step whose task has failed.
  launcher=("$LOCKSTEP_LAUNCHER" ${protocol:+"--mpi=$protocol"} --nodes=$((($1 + ranks_per_node - 1) / ranks_per_node))
    --ntasks="$1" --cpus-per-task="$cpus_per_rank" --cpu-bind=cores --kill-on-bad-exit)
}

# mpirun_command RANKS bound|unbound
mpirun_command() {
  launcher=("$LOCKSTEP_LAUNCHER" -n "$1")
  case $(kind_of_launcher "$LOCKSTEP_LAUNCHER"),$2 in
    open-mpi,bound)
      launcher+=(--map-by "ppr:$ranks_per_node:node:PE=$cpus_per_rank" --oversubscribe --use-hwthread-cpus --bind-to hwthread)
      ;;
    open-mpi,unbound) launcher+=(--map-by "ppr:$ranks_per_node:node" --oversubscribe --bind-to none) ;;
    hydra,bound) launcher+=(-ppn "$ranks_per_node" -bind-to "hwthread:$cpus_per_rank") ;;
    hydra,unbound) launcher+=(-ppn "$ranks_per_node" -bind-to none) ;;
    *) say "$LOCKSTEP_LAUNCHER is neither Open MPI's nor MPICH's, so only LOCKSTEP_LAUNCHER_OPTIONS places and binds the ranks" ;;
  esac
}

# choose_launcher RANKS: sets the array `launcher` to a command that fills one node after another, with the layout from
# plan_ranks.
choose_launcher() {
  local allowed options threads=()
  allowed=$(allowed_cpus || visible_cpus)
  read -r -a options <<<"$LOCKSTEP_LAUNCHER_OPTIONS"
  if [ "${LOCKSTEP_LAUNCHER##*/}" = srun ] && [ -z "${SLURM_JOB_ID:-}" ]; then local LOCKSTEP_LAUNCHER=mpirun options=(); fi
  have "$LOCKSTEP_LAUNCHER" ||
    die "LOCKSTEP_LAUNCHER is '$LOCKSTEP_LAUNCHER', but must be mpirun or srun, or another launcher that is installed"
  if [ "${LOCKSTEP_LAUNCHER##*/}" = srun ]; then
    srun_command "$1"
  elif [ "$allowed" -le "${SLURM_CPUS_ON_NODE:-$(visible_cpus)}" ] && [ $((ranks_per_node * cpus_per_rank)) -le "$allowed" ]; then
    mpirun_command "$1" bound
  else
    # No cgroup confines the job to its own CPUs, so binding could put it on the CPUs of another job.
    mpirun_command "$1" unbound
    local cores=$((cpus_per_rank / $(cpus_per_core)))
    threads=(env OMP_NUM_THREADS=$((cores > 0 ? cores : 1)))
  fi
  launcher+=("${options[@]}" "${threads[@]}")
}
