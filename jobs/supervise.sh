# shellcheck shell=bash
# Runs the trainer in a batch job, and starts the job again when it has paused or crashed. docs/cluster.md explains.
# A job script sets `script` to its own path, and sources this while it still has its own arguments.

MOST_CUTS=20

[ -f "${script:-}" ] || script=$0 # SLURM's own copy, if the original is gone.
script=$(realpath "$script")
job_arguments=("$@")
here=$(dirname "${BASH_SOURCE[0]}")
. "$here/env.sh"
. "$here/common.sh"
. "$here/launch.sh"
have trainer || die "trainer is not built; run $here/setup.sh, with LOCKSTEP_CUDA=1 for GPUs"

# Prints one field of SLURM's record of this job. Paths may contain spaces, and are on lines of their own.
job_field() {
  local value='[^ ]*'
  [[ $1 != Std* && $1 != JobName && $1 != Comment && $1 != SubmitLine ]] || value='.*'
  scontrol show job "$job" 2>/dev/null | sed -n "s/^\(.* \)\{0,1\}$1=\($value\).*/\2/p" | sed 's/^(null)$//; q'
}

# Submits a new job with the same resources, for sites that forbid requeueing.
resubmit() {
  local options=(--dependency="afterany:$job" --open-mode=append) pair value name card=
  for pair in job-name:JobName partition:Partition account:Account qos:QOS time:TimeLimit constraint:Features \
    reservation:Reservation mem:MinMemoryNode mem-per-cpu:MinMemoryCPU output:StdOut error:StdErr \
    exclude:ExcNodeList nodelist:ReqNodeList mail-user:MailUser mail-type:MailType licenses:Licenses network:Network \
    comment:Comment; do
    value=$(job_field "${pair#*:}") || true
    [ -z "$value" ] || options+=("--${pair%:*}=$value")
  done
  for pair in nodes:SLURM_JOB_NUM_NODES ntasks:SLURM_NTASKS ntasks-per-node:SLURM_NTASKS_PER_NODE \
    cpus-per-task:SLURM_CPUS_PER_TASK cpus-per-gpu:SLURM_CPUS_PER_GPU array:SLURM_ARRAY_TASK_ID; do
    name=${pair#*:}
    [ -z "${!name:-}" ] || options+=("--${pair%:*}=${!name}")
  done
  case $(job_field OverSubscribe) in
    NO) options+=(--exclusive) ;;
    USER) options+=(--exclusive=user) ;;
    MCS) options+=(--exclusive=mcs) ;;
  esac
  # The job's record has --hint=nomultithread as a limit on the threads of a core.
  if [[ $(job_field ReqB:S:C:T) =~ :([1-9][0-9]*)$ ]]; then options+=(--threads-per-core="${BASH_REMATCH[1]}"); fi
  # Only the command line has --signal, and SLURM keeps that only in its accounting, or from version 25.05 on.
  value="$(job_field SubmitLine || true) $(sacct --jobs="$job" --allocations --noheader --parsable2 --format=SubmitLine 2>/dev/null || true)"
  if [[ $value =~ \ --signal[=\ ]([^ ]+) ]]; then options+=(--signal="${BASH_REMATCH[1]}"); fi
  if [[ $(job_field TresPerNode) =~ gpu:([^:,=]*[a-zA-Z][^:,=]*) ]]; then card=${BASH_REMATCH[1]}:; fi
  if [[ $(job_field MemPerTres) =~ gpu[:=]([0-9]+) ]]; then options+=(--mem-per-gpu="${BASH_REMATCH[1]}"); fi
  [ "$(gpus_per_node)" = 0 ] || options+=(--gpus-per-node="$card$(gpus_per_node)")
  (
    for name in "${!SLURM_@}"; do [ "$name" = SLURM_CONF ] || unset "$name"; done
    LOCKSTEP_CRASHES="$crashes $cuts" sbatch "${options[@]}" "$script" "${job_arguments[@]}"
  )
}

# Whether SLURM is ending the job for a reason of its own, and has not requeued it.
is_dropped() {
  [ "$(job_field Restarts)" = "${SLURM_RESTART_COUNT:-0}" ] || return 1
  [[ $1 =~ TIMEOUT|PREEMPTED|NODE_FAIL || $(job_field Reason) =~ TimeLimit|NodeDown || $(job_field PreemptTime) == [0-9]* ]]
}

start_again() {
  local state tries=0
  # Retry, because the SLURM controller may be busy. If it never answers, the commands below report the error.
  until state=$(job_field JobState) && [ -n "$state" ] || [ $((++tries)) = 5 ]; do sleep 2; done
  state=${state:-RUNNING}
  if [ "$state" != RUNNING ] && ! is_dropped "$state"; then
    say "SLURM is ending the job, so this script does not start it again"
    return
  fi
  say "requeueing job $job"
  if [ "$state" != RUNNING ] || ! scontrol requeue "$job"; then
    say "it cannot be requeued, so it is submitted anew"
    rm -f "$crash_file"
    resubmit
  fi
}

# Prints how long the ranks may take to save once SLURM is ending the job. KILL follows TERM after KillWait seconds, and
# this script needs time to restart the job before then.
seconds_to_save() {
  local limit
  limit=$(scontrol show config 2>/dev/null | sed -n 's/^KillWait *= *\([0-9]*\).*/\1/p' || true)
  limit=${limit:-30}
  echo $((limit > 16 ? limit - 8 : limit / 2))
}

# Runs the command, and sets `outcome` to the status that the trainer recorded, if any.
run_attempt() {
  local folder process ticks_since_end=0 patience=0 shield
  folder=$(mktemp -d)
  [ -z "$job" ] || patience=$(seconds_to_save)
  # TERM makes mpirun, and its daemons on the other nodes, kill their ranks within a quarter of a second.
  shield=$(command -v lockstep-shield) || die "lockstep-shield is not built; run $here/setup.sh"
  if [[ $("$1" --version 2>&1 || true) =~ (Open\ MPI|OpenRTE)\)\ 4 ]]; then
    local -x OMPI_MCA_orte_launch_agent="lockstep-shield ${OMPI_MCA_orte_launch_agent:-orted}"
  else
    local -x PRTE_MCA_prte_launch_agent="lockstep-shield ${PRTE_MCA_prte_launch_agent:-prted}"
  fi
  LOCKSTEP_STATUS_FILE=$folder/outcome "$shield" "$@" </dev/null &
  process=$!
  while kill -0 "$process" 2>/dev/null; do
    if [ "$signalled" = yes ]; then
      signalled=passed_on
      kill -USR1 "$process" 2>/dev/null || true
    fi
    # A launcher may wait for ever for a host that is gone.
    if grep -qs failed "$folder/outcome" && [ $((++ticks_since_end)) = 25 ]; then kill -KILL "$process" || true; fi
    if [ -n "$terminated_at" ] && [ $((SECONDS - terminated_at)) -ge "$patience" ]; then
      terminated_at=
      [ -z "$job" ] || [ "$(job_field JobState)" = RUNNING ] || kill -KILL "$process" || true
    fi
    sleep 0.2 || true
  done
  wait "$process" || true
  outcome=$(cat "$folder/outcome" 2>/dev/null || true)
  rm -rf "$folder"
}

# supervise cpu|gpu|auto ARGUMENTS...: runs the trainer on all of the job's ranks, and exits.
supervise() {
  signalled=no terminated_at=
  trap 'signalled=yes' USR1 USR2
  trap 'signalled=yes terminated_at=$SECONDS' TERM
  plan_ranks "$1"
  shift
  choose_launcher "$ranks"

  job=${SLURM_JOB_ID:-}
  [ -z "${SLURM_ARRAY_JOB_ID:-}" ] || job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
  crash_file=.lockstep-crashes-$job
  read -r crashes cuts <<<"$(cat "$crash_file" 2>/dev/null || echo "${LOCKSTEP_CRASHES:-0 0}")"
  if [ -n "$job" ]; then
    if [ "$crashes" -gt "$LOCKSTEP_RETRIES" ]; then
      rm -f "$crash_file"
      die "the job has crashed $crashes times, and LOCKSTEP_RETRIES is $LOCKSTEP_RETRIES"
    fi
    # Count a crash in advance, because a node that dies takes this script with it.
    echo $((crashes + 1)) "$cuts" >"$crash_file" || say "cannot count crashes in $PWD, so no crash is retried"
    SLURM_JOB_END_TIME=$(date -d "$(job_field EndTime)" +%s 2>/dev/null || echo "${SLURM_JOB_END_TIME:-0}")
    [ "$SLURM_JOB_END_TIME" -gt "$(date +%s)" ] || SLURM_JOB_END_TIME=0
    export SLURM_JOB_END_TIME
  fi

  say "$(date '+%F %T'): ${launcher[*]} trainer $*"
  run_attempt "${launcher[@]}" trainer "$@"
  # Packing and staging cannot pause, but when restarted they keep the work that they have finished.
  if [[ -z $outcome && $signalled != no && $((++cuts)) -le $MOST_CUTS ]]; then outcome="cut short"; fi
  say "$(date '+%F %T'): this launch's outcome is '${outcome:-crashed}'"
  local status=1 again=no
  case $outcome in
    finished) status=0 ;;
    bad_input) status=2 ;;
    diverged) ;;
    stopped) status=75 ;;
    paused | "cut short") status=75 again=yes ;;
    *) if [ $((++crashes)) -le "$LOCKSTEP_RETRIES" ] && [ -s "$crash_file" ]; then again=yes; fi ;;
  esac
  if [ -n "$job" ] && [ "$again" = yes ]; then
    if [ "$crashes $cuts" = "0 0" ]; then rm -f "$crash_file"; else echo "$crashes $cuts" >"$crash_file"; fi
    [ "$status" = 75 ] || say "crash $crashes; LOCKSTEP_RETRIES allows $LOCKSTEP_RETRIES"
    start_again
  else
    rm -f "$crash_file"
  fi
  exit "$status"
}

# train cpu|gpu|auto ARGUMENTS...
train() { supervise "$1" train ${LOCKSTEP_STAGE:+"data.stage_to=$LOCKSTEP_STAGE"} "${@:2}"; }
