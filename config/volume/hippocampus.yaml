# nnU-Net's 3D recipe on the Decathlon's hippocampus. Train one run for each of data.fold=0 to 4, and pass all five
# checkpoints to `trainer predict`, which averages them.
#   trainer pack decathlon Task04_Hippocampus -o data/hippocampus
family: volume
seed: 1
model: {arch: unet3d}
data:
  path: data/hippocampus
  fold: 0
  patch: [40, 56, 40]
train:
  epochs: 1000
  replacement: true
  steps_per_epoch: 250
  global_batch: 9
  micro_batch: 3
  clip_norm: 12
  log_every: 50
loss: {dice: sample}
optimizer: {name: sgd, lr: 0.01, momentum: 0.99, nesterov: true, weight_decay: 3.0e-5}
schedule: {name: poly}
validate: {patches: 2, mirror: true}
