# The upsampler on PU1K, 2,048 to 8,192 points, with its authors' settings for two GPUs.
#   trainer pack points PU1K -o data/pu1k
# A tenth of the training split is held out to choose the best checkpoint. To evaluate that checkpoint on the test
# split, run trainer eval with --split test.
family: points
seed: 5
model: {arch: pscu}
data:
  path: data/pu1k
  input_points: 2048
  target_points: 8192
  train: {mirror: true}
train:
  epochs: 100
  global_batch: 32
  micro_batch: 16
  drop_last: true
  loss_scale: 64 # Used only with train.precision=fp16. It is low because the loss is already multiplied by 1,000.
  log_every: 10
optimizer: {name: adam, lr: 0.001}
schedule: {name: step, warmup_steps: 200, every_epochs: 50, gamma: 0.5}
validate: {batch: 8}
checkpoint: {archive_every_epochs: 25}
