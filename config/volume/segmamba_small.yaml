# Trains SegMamba at a third of its width on 223 hippocampus scans, on two cores.
#   trainer pack decathlon Task04_Hippocampus -o data/hippocampus
family: volume
seed: 1
model: {arch: segmamba, width: 16, recompute: false}
data:
  path: data/hippocampus
  fold: 0
  patch: [32, 32, 32]
  train: {mirror: false, rotate: [0.2, -15, 15], scale: [0.2, 0.85, 1.15]}
train:
  epochs: 4
  replacement: true
  steps_per_epoch: 250
  global_batch: 2
  micro_batch: 1
  clip_norm: 12
  log_every: 50
optimizer: {name: adamw, lr: 0.003, weight_decay: 0.05}
schedule: {name: cosine_with_warmup, warmup_fraction: 0.03}
validate: {every_epochs: 2}
