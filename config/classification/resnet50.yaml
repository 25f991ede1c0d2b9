# ResNet-50 on ImageNet-1k with the classic recipe: 90 epochs, with the learning rate divided by 10 every 30 epochs.
#   trainer pack imagenet imagenet -o data/imagenet
# It suits 1 to 32 GPUs: when the run first starts, the global batch becomes 32 samples per rank, and the learning rate
# is scaled in proportion. With more than 8 GPUs, add schedule.warmup_epochs=5.
family: classification
seed: 99
model: {arch: resnet50, classes: 1000}
data:
  path: data/imagenet
  train:
    random_resized_crop: 224
    flip: true
    color_jitter: [0.2, 0.2, 0.2, 0.1]
  val: {resize: 256, center_crop: 224}
train:
  epochs: 90
  micro_batch: 32
optimizer: {name: sgd, lr: 0.1, lr_reference_batch: 256, momentum: 0.9, weight_decay: 1.0e-4}
schedule: {name: step, milestones: [30, 60], gamma: 0.1}
