# The upsampler on PCN's partial scans: 2,048 input points and 8,192 output points. The targets are complete shapes of
# 16,384 points.
#   trainer pack points PCN -o data/pcn --index PCN.json --min-points 1
family: points
seed: 5
model: {arch: pscu}
data:
  path: data/pcn
  input_points: 2048
  target_points: 16384
  keep: first
  train: {mirror: true}
  val: {resample: true}
train:
  epochs: 100
  global_batch: 32
  micro_batch: 16
  drop_last: true
  loss_scale: 64 # Used only with train.precision=fp16. It is low because the loss is already multiplied by 1,000.
  log_every: 50
optimizer: {name: adam, lr: 0.001}
schedule: {name: step, warmup_steps: 200, every_epochs: 50, gamma: 0.5}
validate: {batch: 8}
checkpoint: {archive_every_epochs: 25}
