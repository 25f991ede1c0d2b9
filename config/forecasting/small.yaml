# Trains a narrow LaneGCN from scratch on 1,900 scenes of Argoverse 1 without a map, on two cores.
#   trainer pack argoverse argoverse1 -o data/argoverse1
# On so few scenes, the other actors do not improve the forecast. With more data, unset data.actor_radius.
family: forecasting
seed: 1
model: {arch: lanegcn, actor_width: 32, map_width: 16, from_constant_velocity: true}
data:
  path: data/argoverse1
  actor_radius: 0
  train: {flip: true}
loss: {modes: cross_entropy, mode_weight: 3, mode_temperature: 8, other_actors: false}
train:
  epochs: 60
  global_batch: 64
  micro_batch: 32
  clip_norm: 35
  log_every: 30
optimizer: {name: muon, lr: 0.015, weight_decay: 0.5}
schedule: {name: one_cycle}
