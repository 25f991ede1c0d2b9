# Trains a U-Net that predicts the next hour of ERA5's temperature over the British Isles, on two cores.
#   trainer pack fields era5-uk -o data/era5-uk --inputs t2m --next-step
family: fields
seed: 1
model: {arch: unet, widths: [16, 32, 64]}
data: {path: data/era5-uk, history: 4, input_changes: true, coordinates: true}
train:
  steps: 800
  global_batch: 8
  micro_batch: 4
  clip_norm: 1
  log_every: 200
optimizer: {name: muon, lr: 0.005, weight_decay: 0.3}
schedule: {name: cosine_with_warmup, warmup_fraction: 0.05}
validate: {every_epochs: 8, rollout: 3}
