# shellcheck shell=bash
# Functions that the scripts in this folder share.

say() { printf '== %s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null 2>&1; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# Prints the number of GPUs on this machine, limited to those that CUDA_VISIBLE_DEVICES names.
count_gpus() {
  local present visible
  present=$(nvidia-smi --list-gpus 2>/dev/null | grep -c '^GPU' || true)
  IFS=, read -r -a visible <<<"${CUDA_VISIBLE_DEVICES-}"
  if [ -n "${CUDA_VISIBLE_DEVICES+set}" ] && [ ${#visible[@]} -lt "$present" ]; then present=${#visible[@]}; fi
  echo "$present"
}

# download URL FILE
download() {
  if have curl; then
    curl --fail --location --silent --show-error --connect-timeout 20 --retry 2 --output "$2" "$1"
  elif have wget; then
    wget --quiet --timeout=20 --tries=3 --output-document="$2" "$1"
  else
    say "cannot download $1: neither curl nor wget is installed"
    return 1
  fi
}

# Succeeds if standard input has the SHA-256 given.
has_sha256() { [ "$(sha256sum | cut -d' ' -f1)" = "$1" ]; }
