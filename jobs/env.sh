# shellcheck shell=bash
# Source this from bash or zsh to put trainer, mpirun and the tests' Python on the PATH.
#   LOCKSTEP_HOME   holds the environment and caches (default ~/.cache/lockstep)
#   LOCKSTEP_BUILD  holds the build (default build/ in the checkout)

LOCKSTEP_ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]:-$0}")/..")
LOCKSTEP_HOME=$(realpath -m "${LOCKSTEP_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/lockstep}")
# Named after its contents, so that a change never touches the libraries under a running job.
LOCKSTEP_ENV=$LOCKSTEP_HOME/env-$(grep -v '^ *#' "$LOCKSTEP_ROOT/environment.yml" | sha256sum | cut -c1-12)
LOCKSTEP_BUILD_DIR=$(realpath -m "${LOCKSTEP_BUILD:-$LOCKSTEP_ROOT/build}")
export LOCKSTEP_ROOT LOCKSTEP_HOME LOCKSTEP_ENV LOCKSTEP_BUILD_DIR

case "$PATH" in
  "$LOCKSTEP_BUILD_DIR/bin:$LOCKSTEP_ENV/bin:"*) ;;
  *) export PATH="$LOCKSTEP_BUILD_DIR/bin:$LOCKSTEP_ENV/bin:$PATH" ;;
esac
export CCACHE_DIR="${CCACHE_DIR:-$LOCKSTEP_HOME/ccache}"

if [ "$(id -u)" = 0 ]; then
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
fi
