# The quickstart: a small ResNet on Fashion-MNIST. It trains in under two minutes on two cores.
#   trainer pack idx /usr/share/datasets/fashion-mnist -o data/fashion \
#     --classes config/classification/fashion_classes.txt
family: classification
seed: 1
model: {arch: resnet_small, widths: [16, 32, 64]}
data:
  path: data/fashion
  mean: 0.286
  std: 0.353
loss: {label_smoothing: 0.05}
train:
  epochs: 2
  global_batch: 64
  micro_batch: 32
  log_every: 100
optimizer: {name: sgd, lr: 0.2, momentum: 0.9, nesterov: true, weight_decay: 2.0e-4}
schedule: {name: polynomial, power: 1, warmup_epochs: 0.3}
