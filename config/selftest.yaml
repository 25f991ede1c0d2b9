# For `trainer selftest`, which sets the data, the global batch and the steps to suit the ranks. It has all that could
# go stale in a replayed step: a rate that changes, dropout, Adam's step count, clipping, and several buckets.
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
