# Trains the upsampler from scratch on 403 meshes, from 512 to 2,048 points, on two cores.
#   trainer pack meshes shapes-obj -o data/shapes
# Packing stores four times as many points as a step uses, and each step draws a different random subset.
family: points
seed: 1
model: {arch: pscu}
data:
  path: data/shapes
  input_points: 512
  target_points: 2048
  train: {mirror: true}
  val: {resample: true}
train:
  epochs: 10
  global_batch: 4
  micro_batch: 2
  drop_last: true
  clip_norm: 20
  log_every: 30
optimizer: {name: adam, lr: 0.001}
schedule: {name: cosine, warmup_steps: 40}
