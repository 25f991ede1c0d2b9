# ResNet-50 on ImageNet-1k in 24 epochs, mostly at 160 pixels, after the short recipes of FFCV (Leclerc et al., 2023).
# It has not been run at full size, and it lacks FFCV's blur pooling.
#   trainer pack imagenet imagenet -o data/imagenet
# The learning rate is FFCV's for a global batch of 4,096, which 8 GPUs take in one micro-batch each.
family: classification
seed: 99
model: {arch: resnet50, classes: 1000}
data:
  path: data/imagenet
  train:
    random_resized_crop: 192
    start_size: 160
    growth: [0.7, 0.83]
    flip: true
  val: {resize: 292, center_crop: 256}
loss: {label_smoothing: 0.1}
train:
  epochs: 24
  global_batch: 4096
  micro_batch: 512
  drop_last: true
  precision: auto
optimizer: {name: sgd, lr: 1.7, momentum: 0.9, weight_decay: 1.0e-4, decay_norms_and_biases: false}
schedule: {name: polynomial, power: 1, warmup_epochs: 2}
validate: {mirror: true}
