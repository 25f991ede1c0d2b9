# ResNet-50 on ImageNet-1k in 600 epochs, after the recipe of torchvision's IMAGENET1K_V2 weights.
# It has not been run at full size. Unlike that recipe, it has no repeated augmentation, and it does not decay the last
# layer's bias.
#   trainer pack imagenet imagenet -o data/imagenet
family: classification
seed: 99
model: {arch: resnet50, classes: 1000}
data:
  path: data/imagenet
  train:
    random_resized_crop: 176
    flip: true
    trivial_augment: true
    random_erasing: 0.1
    mixup: 0.2
    cutmix: 1
  val: {resize: 232, center_crop: 224}
loss: {label_smoothing: 0.1}
train:
  epochs: 600
  global_batch: 1024
  micro_batch: 128
  drop_last: true
  precision: auto
  ema_decay: 0.999966 # torchvision moves its average by 0.0011 every 32 steps.
optimizer: {name: sgd, lr: 0.5, momentum: 0.9, weight_decay: 2.0e-5, decay_norms_and_biases: false}
schedule: {name: cosine, warmup_epochs: 5}
