# nnU-Net's 3D recipe on the Decathlon's brain tumours, with three regions that overlap.
#   trainer pack decathlon Task01_BrainTumour -o data/brain_tumour
# BraTS numbers its labels differently. After `trainer pack brats`, pass data.regions= (with an empty value) to use the
# regions that are stored with the data.
family: volume
seed: 1
model: {arch: unet3d}
data:
  path: data/brain_tumour
  fold: 0
  patch: [128, 128, 128]
  regions: WT=1,2,3 TC=2,3 ET=3
train:
  epochs: 1000
  replacement: true
  steps_per_epoch: 250
  global_batch: 2
  micro_batch: 1
  clip_norm: 12
  log_every: 50
loss: {dice: sample}
optimizer: {name: sgd, lr: 0.01, momentum: 0.99, nesterov: true, weight_decay: 3.0e-5}
schedule: {name: poly}
validate: {patches: 1, mirror: true}
