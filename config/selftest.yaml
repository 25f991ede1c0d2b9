# The recipe of `trainer selftest`, which sets the data, the global batch and the steps to suit the number of ranks.
# It uses everything that could go stale when a step is replayed as a CUDA graph: a changing learning rate, dropout,
# Adam's step count, gradient clipping, and several gradient buckets.
family: classification
seed: 1
model: {arch: resnet_small, widths: [16, 32, 64], dropout: 0.2}
data:
  generated: {size: 16, val_samples: 64}
  train: {flip: true}
train:
  micro_batch: 8
  clip_norm: 1
  timeout_seconds: 120
  bucket_mib: 0.05
optimizer: {name: adamw, lr: 0.002, eps: 1.0e-4}
schedule: {name: cosine, warmup_steps: 2}
