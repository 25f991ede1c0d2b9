# ISDNet on FLAIR #1, with the optimiser and augmentation of ISDNet's official recipe.
#   trainer pack flair FLAIR -o data/flair
# The official recipe starts from ImageNet weights: add model.pretrained_backbone=resnet18_v1c.pth and
# model.pretrained_stdc=STDCNet813M_73.91.tar. Add data.bands=[1,2,3,4,5] to use the near-infrared and height bands.
family: segmentation
seed: 1
model: {arch: isdnet, stem: v1c}
data:
  path: data/flair
  bands: [1, 2, 3]
  train: {crop: 512, rotate: 0.5, flip: true, photometric: true}
train:
  steps: 80000
  global_batch: 8
  micro_batch: 2
  sync_batch_norm: true
  drop_last: true
  log_every: 50
optimizer: {name: sgd, lr: 0.01, momentum: 0.9, weight_decay: 5.0e-4}
schedule: {name: polynomial, power: 0.9, min_lr: 1.0e-4}
validate: {absent_classes: zero}
