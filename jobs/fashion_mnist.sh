# shellcheck shell=bash
# Finds or fetches Fashion-MNIST (Zalando Research, MIT licence). Needs env.sh and common.sh.

FASHION_SYSTEM_COPY=${LOCKSTEP_FASHION_DIR:-/usr/share/datasets/fashion-mnist}
FASHION_URL=${LOCKSTEP_FASHION_URL:-https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion}
# Checksums of the uncompressed files, because Debian recompresses them.
declare -A FASHION_SHA256=(
  ["train-images-idx3-ubyte.gz"]=c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888
  ["train-labels-idx1-ubyte.gz"]=bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9
  ["t10k-images-idx3-ubyte.gz"]=5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b
  ["t10k-labels-idx1-ubyte.gz"]=0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34
)

holds_fashion_mnist() {
  local file
  for file in "${!FASHION_SHA256[@]}"; do
    [ -f "$1/$file" ] || return 1
    if ! gzip -dc "$1/$file" 2>/dev/null | has_sha256 "${FASHION_SHA256[$file]}"; then
      say "$1/$file has the wrong checksum"
      return 1
    fi
  done
}

# Unpacks Debian's package into $1. It keeps its own apt package lists, so that it does not need root.
fetch_from_debian() (
  have apt-get && have dpkg-deb || return 1
  mkdir -p "$1/apt/lists/partial" && cd "$1/apt" || return 1
  own=(-qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o Acquire::Retries=0)
  {
    apt-get -qq download dataset-fashion-mnist ||
      { apt-get "${own[@]}" update && apt-get "${own[@]}" download dataset-fashion-mnist; }
  } >/dev/null 2>&1 || return 1
  dpkg-deb --extract ./*.deb . && mv usr/share/datasets/fashion-mnist/*.gz ..
)

fetch_from_makers() {
  local file
  for file in "${!FASHION_SHA256[@]}"; do
    download "$FASHION_URL/$file" "$1/$file" || return 1
  done
}

# Prints the folder that holds the four IDX files, or fails.
find_fashion_mnist() {
  local folder source cache=$LOCKSTEP_HOME/fashion-mnist
  for folder in "$FASHION_SYSTEM_COPY" "$cache"; do
    if holds_fashion_mnist "$folder"; then
      echo "$folder"
      return
    fi
  done
  mkdir -p "$cache"
  for source in debian makers; do
    say "fetching Fashion-MNIST (source: $source)"
    if "fetch_from_$source" "$cache" && holds_fashion_mnist "$cache"; then
      rm -rf "$cache/apt"
      echo "$cache"
      return
    fi
  done
  rm -rf "$cache/apt"
  return 1
}
