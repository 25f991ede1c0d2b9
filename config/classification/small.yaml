# A ResNet-10 for a few thousand images of 64 x 64 pixels, such as ten classes of Tiny ImageNet.
#   trainer pack imagefolder tiny-imagenet-10 -o data/tiny-imagenet-10
family: classification
seed: 1
model: {arch: resnet_small, widths: [32, 64, 128, 256], stem_stride: 2}
data:
  path: data/tiny-imagenet-10
  train:
    random_resized_crop: 64
    start_size: 32
    growth: [0.3, 0.8]
    crop_area: [0.5, 1]
    flip: true
    trivial_augment: true
  val: {resize: 64, center_crop: 64}
loss: {label_smoothing: 0.1}
train:
  epochs: 48
  global_batch: 128
  micro_batch: 64
  log_every: 33
optimizer: {name: muon, lr: 0.01, weight_decay: 0.1, decay_norms_and_biases: false}
schedule: {name: polynomial, power: 1, warmup_epochs: 1}
