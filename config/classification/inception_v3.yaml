# torchvision's Inception-v3 on ImageNet-1k, with the reference script's schedule. It suits 1 to 32 GPUs: when the run
# first starts, the global batch becomes 32 samples per rank, and the learning rate is scaled in proportion.
#   trainer pack imagenet imagenet -o data/imagenet
family: classification
seed: 99
model: {arch: inception_v3, classes: 1000}
data:
  path: data/imagenet
  train:
    random_resized_crop: 299
    flip: true
    color_jitter: [0.2, 0.2, 0.2, 0.1]
  val: {resize: 342, center_crop: 299}
loss: {label_smoothing: 0.1, auxiliary_weight: 0.4}
train:
  epochs: 100
  micro_batch: 32
  log_every: 100
optimizer: {name: sgd, lr: 0.2, lr_reference_batch: 512, momentum: 0.9, weight_decay: 1.0e-4}
schedule: {name: step, warmup_epochs: 5, milestones: [30, 60, 90], gamma: 0.1}
