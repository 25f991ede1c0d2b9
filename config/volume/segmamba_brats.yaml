# SegMamba's published recipe for BraTS 2023. It trains on the labels, and scores the three regions.
#   trainer pack brats BraTS2023 -o data/brats --channels T2,FLAIR,T1,T1ce --z-score box --orientation stored
# The authors' split cannot be reproduced, so one of five folds is held out. They trained with train.precision=fp16.
family: volume
seed: 1
model: {arch: segmamba, width: 48, depths: [2, 2, 2, 2]}
data:
  path: data/brats
  fold: 0
  patch: [128, 128, 128]
  regions: none
train:
  epochs: 1000
  replacement: true
  steps_per_epoch: 250
  global_batch: 2
  micro_batch: 1
  clip_norm: 12
  log_every: 50
loss: {dice_weight: 0}
optimizer: {name: sgd, lr: 0.01, momentum: 0.99, nesterov: true, weight_decay: 3.0e-5}
schedule: {name: poly}
validate:
  every_epochs: 2
  patches: 1
  mirror: true
  regions: TC=1,3 WT=1,2,3 ET=3
