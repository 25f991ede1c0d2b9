# A U-Net for The Well's turbulent_radiative_layer_2D, with the benchmark's task: four steps in, and the next one out.
#   trainer pack fields turbulent_radiative_layer_2D -o data/turbulent_radiative_layer_2D --next-step
# It has been run for a few steps only, on generated data.
family: fields
seed: 1
model: {arch: unet, widths: [48, 96, 192, 384, 768], norm_groups: 8}
data: {path: data/turbulent_radiative_layer_2D, history: 4}
train:
  epochs: 500
  global_batch: 32
  micro_batch: 8
  clip_norm: 1
  log_every: 50
optimizer: {name: adamw, lr: 0.001, weight_decay: 1.0e-4}
schedule: {name: cosine, warmup_epochs: 5}
validate: {every_epochs: 5, rollout: 30, best_by: vrmse}
