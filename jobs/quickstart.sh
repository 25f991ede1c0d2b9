#!/usr/bin/env bash
# From a fresh checkout to a trained classifier: sets up, packs Fashion-MNIST and trains on 2 ranks.
#   jobs/quickstart.sh [KEY=VALUE ...]
# Writes data/ and runs/ in the working directory. Run it again to continue after an interruption.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
"$here/setup.sh"
. "$here/env.sh"
. "$here/common.sh"
. "$here/fashion_mnist.sh"

# By default, mpirun would bind each of two ranks to one core, however many cores there are.
launch=(mpirun -np 2 --oversubscribe --bind-to none)

if source=$(find_fashion_mnist); then
  name=fashion
  say "packing $source"
  "${launch[@]}" trainer pack idx "$source" -o data/$name --classes "$LOCKSTEP_ROOT/config/classification/fashion_classes.txt"
else
  name=generated
  say "Fashion-MNIST is not on this system and could not be fetched: training on GENERATED images instead"
  "${launch[@]}" trainer pack generated classification -o data/$name \
    data.generated.samples=20000 data.generated.size=28 data.generated.channels=1
fi

say "training"
if [ "$(count_gpus)" = 1 ]; then set -- train.transport=mpi "$@"; fi # The two ranks share the GPU.
"${launch[@]}" trainer -f "$LOCKSTEP_ROOT/config/classification/fashion.yaml" -o runs/$name data.path=data/$name "$@"
say "results are in runs/$name. To use trainer yourself: . $here/env.sh"
