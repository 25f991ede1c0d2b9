# VectorNet on Argoverse 1, as in its paper. For the devkit's network, add model.form=devkit model.completion=false.
#   trainer pack argoverse argoverse -o data/argoverse
# The folder `argoverse` must hold train, val, test_obs and map_files.
family: forecasting
seed: 1
model: {arch: vectornet, completion: true}
data: {path: data/argoverse}
train:
  epochs: 50
  global_batch: 256
  micro_batch: 64
  clip_norm: 35
  log_every: 100
optimizer: {name: adamw, lr: 0.001, weight_decay: 0.01}
schedule: {name: one_cycle}
