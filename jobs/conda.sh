# shellcheck shell=bash
# Creates the conda-forge environment. Needs env.sh and common.sh.

MICROMAMBA_URL=${LOCKSTEP_MICROMAMBA_URL:-https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0/micromamba-linux-64}
MICROMAMBA_SHA256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3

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

create_environment() {
  local installer log=$LOCKSTEP_HOME/install.log spec=$LOCKSTEP_ROOT/environment.yml
  [ ! -e "$LOCKSTEP_ENV/.complete" ] || return 0
  [ "$(uname -sm)" = "Linux x86_64" ] ||
    die "the conda environment is for Linux on x86-64, not $(uname -sm); docs/building.md shows how to use plain CMake"
  installer=$(find_installer) || exit 1
  say "creating $LOCKSTEP_ENV with $(basename "$installer") (4 GB; set LOCKSTEP_HOME to put it elsewhere)"
  rm -rf "$LOCKSTEP_ENV" # what an interrupted attempt left
  if [ "$(basename "$installer")" = micromamba ]; then
    MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$LOCKSTEP_HOME/mamba} \
      "$installer" create --yes --prefix "$LOCKSTEP_ENV" --file "$spec"
  else
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$installer" env create --prefix "$LOCKSTEP_ENV" --file "$spec"
  fi >"$log" 2>&1 || {
    tail -n 30 "$log" >&2
    die "could not create the environment; the whole log is $log"
  }
  touch "$LOCKSTEP_ENV/.complete"
}
