family: regression
model: {width: 64}
data: {path: synthetic}
train: {epochs: 12, global_batch: 64, micro_batch: 32, log_every: 64}
optimizer: {name: adam, lr: 0.01}
schedule: {name: cosine}
