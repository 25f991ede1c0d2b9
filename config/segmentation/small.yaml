# Trains ISDNet from scratch on 110 street scenes of CamVid, on two cores.
#   trainer pack masks camvid -o data/camvid --classes config/segmentation/camvid_classes.txt --ignore unlabelled
# For other data, also pass data.ignore=[], because class 11 below is CamVid's unlabelled class.
family: segmentation
seed: 1
model: {arch: isdnet}
data:
  path: data/camvid
  ignore: [11]
  train: {crop: 192, scale: [0.8, 1.4], rare_class_crops: 0.5, flip: true}
loss: {class_balance: 0.8, dice_weight: 3}
train:
  steps: 600
  global_batch: 8
  micro_batch: 4
  sync_batch_norm: true
  drop_last: true
  log_every: 26
optimizer: {name: muon, lr: 0.004, weight_decay: 0.1, decay_norms_and_biases: false}
schedule: {name: polynomial, power: 0.9, warmup_steps: 20}
validate: {every_epochs: 24}
