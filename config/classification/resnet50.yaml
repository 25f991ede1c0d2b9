# ResNet-50 on ImageNet-1k with the classic recipe: 90 epochs, and the rate divided by 10 every 30.
#   trainer pack imagenet imagenet -o data/imagenet
# It fits 1 to 32 GPUs: the global batch is 32 a rank at the first start, and the rate follows it. Beyond 8 GPUs, add
# schedule.warmup_epochs=5.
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
