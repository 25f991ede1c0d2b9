# A ResNet-10 for a few thousand images of 64 x 64 pixels, such as ten classes of Tiny ImageNet.
#   trainer pack imagefolder tiny-imagenet-10 -o data/tiny-imagenet-10
family: classification
seed: 1
model: {arch: resnet_small, widths: [32, 64, 128, 256], stem_stride: 2}
data:
  path: data/tiny-imagenet-10
  train:
    random_resized_crop: 64
    crop_area: [0.35, 1]
    flip: true
    color_jitter: [0.2, 0.2, 0.2, 0]
  val: {resize: 64, center_crop: 64}
loss: {label_smoothing: 0.1}
train:
  epochs: 40
  global_batch: 64
  micro_batch: 32
  log_every: 66
optimizer: {name: adamw, lr: 0.003, weight_decay: 0.05}
schedule: {name: cosine, warmup_epochs: 3}
