# Trains a U-Net that maps the permeability of 800 Darcy flows to their pressure, on two cores.
#   trainer pack fields darcy -o data/darcy --inputs x --targets y
family: fields
seed: 1
model: {arch: unet, widths: [32, 64, 128]}
data: {path: data/darcy, coordinates: true}
loss: {name: relative_l2}
train:
  epochs: 16
  global_batch: 16
  micro_batch: 8
  clip_norm: 1
  log_every: 200
optimizer: {name: muon, lr: 0.005, weight_decay: 0.1}
schedule: {name: cosine_with_warmup, warmup_fraction: 0.05}
validate: {every_epochs: 4}
