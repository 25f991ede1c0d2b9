# shellcheck shell=bash
# Source this from bash or zsh to put trainer, mpirun and the tests' Python on the PATH, and lockstep_export on the
# PYTHONPATH.
#   LOCKSTEP_HOME   holds the environment and caches (default ~/.cache/lockstep)
#   LOCKSTEP_BUILD  holds the build (default build/ in the checkout)

LOCKSTEP_ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]:-$0}")/..")
LOCKSTEP_HOME=$(realpath -m "${LOCKSTEP_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/lockstep}")
LOCKSTEP_BUILD_DIR=$(realpath -m "${LOCKSTEP_BUILD:-$LOCKSTEP_ROOT/build}")

# The folder where jobs/setup.sh recorded its choices: the build folder, or the root of an installation.
LOCKSTEP_CHOICES=$LOCKSTEP_BUILD_DIR
if [ -e "$LOCKSTEP_ROOT/built-with" ]; then LOCKSTEP_CHOICES=$LOCKSTEP_ROOT; fi

# MKL exists only for x86.
lockstep_for_arm() { sed -e 's/_mkl\*/_generic*/' -e s/linux-64/linux-aarch64/; }

# Prints environment.yml for the CUDA version given, or for CPUs if that is 0. LOCKSTEP_LEFT_OUT may name packages to
# leave out, separated by |.
lockstep_packages() {
  if [ "$1" = 0 ]; then
    cat
  else
    sed -e "s/=cpu/=cuda${1/./}/" -e "s/# With CUDA: /- /" -e "s/CUDA_VERSION/$1/" -e '/# Python/,$d'
  fi <"$LOCKSTEP_ROOT/environment.yml" | grep -v -E "^ *(#|- (${LOCKSTEP_LEFT_OUT:-none})=)" |
    if grep -qsx system "$LOCKSTEP_CHOICES/mpi-source"; then grep -v openmpi; else cat; fi |
    if [ "$(uname -m)" = aarch64 ]; then lockstep_for_arm; else cat; fi
}

# Prints the environment's folder. It is named after a hash of the package list, so that a changed list never alters the
# libraries of a running job.
lockstep_environment() { echo "$LOCKSTEP_HOME/env-$(lockstep_packages "$1" | sha256sum | cut -c1-12)"; }

if [ -d "$LOCKSTEP_ROOT/bundled" ]; then
  LOCKSTEP_ENV=$LOCKSTEP_ROOT/bundled
  lockstep_path=$LOCKSTEP_BUILD_DIR/bin:$LOCKSTEP_ENV/bin
  export OPAL_PREFIX=$LOCKSTEP_ENV PRTE_PREFIX=$LOCKSTEP_ENV PMIX_PREFIX=$LOCKSTEP_ENV
  export PYTHONPATH=$LOCKSTEP_ENV/python${PYTHONPATH:+:$PYTHONPATH}
  # shellcheck source=bundle_libraries.sh
  . "$LOCKSTEP_ROOT/jobs/bundle_libraries.sh"
elif [ -e "$LOCKSTEP_ROOT/built-with" ]; then
  LOCKSTEP_PREFIX=$(realpath "$LOCKSTEP_ROOT/../..")
  LOCKSTEP_ENV=$(realpath -e "$LOCKSTEP_PREFIX/env" 2>/dev/null || cat "$LOCKSTEP_ROOT/built-with")
  lockstep_path=$LOCKSTEP_PREFIX/bin${LOCKSTEP_ENV:+:$LOCKSTEP_ENV/bin}
else
  # Use what jobs/setup.sh chose for this build, so that login and compute nodes agree. Python comes from the CPU
  # environment.
  LOCKSTEP_ENV=$(lockstep_environment "$(cat "$LOCKSTEP_BUILD_DIR/cuda-version" 2>/dev/null || echo 0)")
  lockstep_path=$LOCKSTEP_BUILD_DIR/bin:$LOCKSTEP_ENV/bin:$(lockstep_environment 0)/bin
fi
export LOCKSTEP_ROOT LOCKSTEP_HOME LOCKSTEP_ENV LOCKSTEP_BUILD_DIR

case "$PATH" in
  "$lockstep_path:"*) ;;
  *) export PATH="$lockstep_path:$PATH" ;;
esac
unset lockstep_path
# For `import lockstep_export`.
case ":${PYTHONPATH:-}:" in
  *":$LOCKSTEP_ROOT/python:"*) ;;
  *) export PYTHONPATH="$LOCKSTEP_ROOT/python${PYTHONPATH:+:$PYTHONPATH}" ;;
esac
export CCACHE_DIR="${CCACHE_DIR:-$LOCKSTEP_HOME/ccache}"

# shellcheck source=site.sh
. "$LOCKSTEP_ROOT/jobs/site.sh"

if [ "$(id -u)" = 0 ]; then
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
fi
