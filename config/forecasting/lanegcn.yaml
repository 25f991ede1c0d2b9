# LaneGCN on Argoverse 1, with the devkit's schedule. It suits 1 to 4 GPUs; for 8 GPUs, set train.micro_batch=16.
#   trainer pack argoverse argoverse -o data/argoverse
# The folder `argoverse` must hold train, val, test_obs and map_files.
family: forecasting
seed: 1
model: {arch: lanegcn}
data: {path: data/argoverse}
train:
  epochs: 48
  global_batch: 128
  micro_batch: 32
  clip_norm: 35
  log_every: 100
optimizer: {name: adamw, lr: 0.001, weight_decay: 0.01}
schedule: {name: one_cycle}
