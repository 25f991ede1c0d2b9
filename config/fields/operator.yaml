# Trains a Fourier neural operator on the data of small.yaml, on two cores. It also runs on a finer grid:
#   trainer pack fields darcy -o data/darcy --inputs x --targets y
#   trainer eval --ckpt runs/operator --split val32
family: fields
seed: 1
model: {arch: fno, width: 32, layers: 4, modes: [6]}
data: {path: data/darcy, coordinates: true}
loss: {name: relative_l2}
train:
  epochs: 20
  global_batch: 16
  micro_batch: 8
  clip_norm: 1
  log_every: 250
optimizer: {name: adamw, lr: 0.005, weight_decay: 0.1}
schedule: {name: cosine_with_warmup, warmup_fraction: 0.05}
validate: {every_epochs: 10}
