# Fine-tunes a ResNet-18 that was pretrained on ImageNet, with a new head for your classes. It runs on two cores.
#   curl -L -o resnet18.safetensors https://huggingface.co/timm/resnet18.a1_in1k/resolve/main/model.safetensors
#   trainer pack imagefolder tiny-imagenet-10 -o data/tiny-imagenet-10
family: classification
seed: 1
model: {arch: resnet18, pretrained: resnet18.safetensors}
data:
  path: data/tiny-imagenet-10
  train: {random_resized_crop: 128, crop_area: [0.5, 1], flip: true}
  val: {resize: 128, center_crop: 128}
train:
  epochs: 2
  global_batch: 64
  micro_batch: 32
optimizer: {name: adamw, lr: 0.001, weight_decay: 0.01}
schedule: {name: cosine, warmup_epochs: 0.2}
