# Trains a narrow LaneGCN from scratch on 1,900 scenes of Argoverse 1 without a map, on two cores.
#   trainer pack argoverse argoverse1 -o data/argoverse1
family: forecasting
seed: 1
model: {arch: lanegcn, actor_width: 64, map_width: 16}
data: {path: data/argoverse1}
train:
  epochs: 30
  global_batch: 16
  micro_batch: 8
  clip_norm: 35
  log_every: 60
optimizer: {name: adamw, lr: 0.003, weight_decay: 0.01}
schedule: {name: one_cycle}
