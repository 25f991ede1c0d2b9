# shellcheck shell=bash
# Creates the conda-forge environment. Needs env.sh and common.sh.

if [ "$(uname -m)" = aarch64 ]; then
  platform=linux-aarch64 MICROMAMBA_SHA256=9f93b974adcb4d166996af969b6cd371287d1a3e52733704727884d9b74cb7a7
else
  platform=linux-64 MICROMAMBA_SHA256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3
fi
MICROMAMBA_URL=${LOCKSTEP_MICROMAMBA_URL:-https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0/micromamba-$platform}

# Prints the package manager to use, fetching micromamba if there is none.
find_installer() {
  local name own=$LOCKSTEP_HOME/bin/micromamba
  for name in micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}" "$own"; do
    if have "$name"; then
      command -v "$name"
      return
    fi
  done
  say "no micromamba, mamba or conda found; downloading micromamba"
  mkdir -p "$LOCKSTEP_HOME/bin"
  download "$MICROMAMBA_URL" "$own.part" ||
    die "cannot download $MICROMAMBA_URL; put micromamba, mamba or conda on the PATH and run this again"
  if ! has_sha256 "$MICROMAMBA_SHA256" <"$own.part"; then
    rm -f "$own.part"
    die "$MICROMAMBA_URL does not have the expected SHA-256 $MICROMAMBA_SHA256"
  fi
  chmod +x "$own.part"
  mv "$own.part" "$own"
  echo "$own"
}

# Prints the CUDA version to build for, or 0 for CPUs.
choose_cuda() {
  local driver wish=${LOCKSTEP_CUDA:-}
  if [[ $wish =~ ^1?$ ]] && grep -x -e "${wish:-0}" -e '1[0-9.]*' "$LOCKSTEP_BUILD_DIR/cuda-version" 2>/dev/null; then return; fi
  if [ -z "$wish" ]; then wish=$(($(count_gpus) > 0)); fi
  if [ "$wish" = 1 ]; then
    driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | grep -m1 -o '^[0-9]\+' || true)
    wish=$((${driver:-580} < 580 ? 12 : 13)) # CUDA 13 needs driver 580 or newer.
  fi
  case $wish in
    0) echo 0 ;;
    12) echo 12.9 ;;
    13) echo 13.0 ;;
    *) die "LOCKSTEP_CUDA is '$wish', but must be 0, 1, 12 or 13" ;;
  esac
}

# Records the CUDA choice. Finding no GPU is not recorded, because the next set-up may run where there is one.
remember_cuda() {
  mkdir -p "$LOCKSTEP_BUILD_DIR"
  if [ "$1" != 0 ] || [ -n "${LOCKSTEP_CUDA:-}" ]; then echo "$1" >"$LOCKSTEP_BUILD_DIR/cuda-version"; fi
}

remember_mpi() {
  case ${LOCKSTEP_MPI:-} in
    '') return 0 ;;
    conda) ;;
    system) have mpicc || die "LOCKSTEP_MPI is system, but there is no mpicc on the PATH; load the site's MPI module" ;;
    *) die "LOCKSTEP_MPI is '$LOCKSTEP_MPI', but must be system or conda" ;;
  esac
  mkdir -p "$LOCKSTEP_BUILD_DIR"
  echo "$LOCKSTEP_MPI" >"$LOCKSTEP_BUILD_DIR/mpi-source"
}

# Creates the environment for the given CUDA version, or for CPUs if that is 0.
create_environment() {
  local folder spec installer size=5 log=$LOCKSTEP_HOME/install.log
  folder=$(lockstep_environment "${1:-0}") spec=$folder.yml
  [ ! -e "$folder/.complete" ] || return 0
  [[ $(uname -sm) =~ ^Linux\ (x86_64|aarch64)$ ]] ||
    die "the conda environment is for Linux on x86-64 or aarch64, not $(uname -sm); docs/building.md shows how to use plain CMake"
  installer=$(find_installer) || exit 1
  lockstep_packages "${1:-0}" >"$spec"
  if [ "${1:-0}" != 0 ]; then
    local -x CONDA_OVERRIDE_CUDA=$1 # A login node has no driver for the solver to see.
    size=6
    say "building for GPUs, with CUDA $1; LOCKSTEP_CUDA=0 builds for CPUs"
  fi
  if [ -n "${LOCKSTEP_JOBS:-}" ]; then
    local -x MAMBA_EXTRACT_THREADS=$LOCKSTEP_JOBS MAMBA_DOWNLOAD_THREADS=$LOCKSTEP_JOBS CONDA_DEFAULT_THREADS=$LOCKSTEP_JOBS
  fi
  say "creating $folder with $(basename "$installer") ($size GB; set LOCKSTEP_HOME to put it elsewhere)"
  rm -rf "$folder" # Removes what an interrupted installation left.
  if [ "$(basename "$installer")" = micromamba ]; then
    MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$LOCKSTEP_HOME/mamba} \
      "$installer" create --yes --prefix "$folder" --file "$spec"
  else
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$installer" env create --prefix "$folder" --file "$spec"
  fi >"$log" 2>&1 || {
    tail -n 30 "$log" >&2
    die "could not create the environment; the whole log is $log"
  }
  touch "$folder/.complete"
}

install_once() {
  mkdir -p "$LOCKSTEP_HOME" || die "cannot create $LOCKSTEP_HOME; set LOCKSTEP_HOME to a folder that you can write"
  (
    # Two set-ups must not fill one environment at once. Not every cluster file system can lock.
    flock 9 2>/dev/null || true
    create_environment "$1"
  ) 9>"$LOCKSTEP_HOME/install.lock"
}
