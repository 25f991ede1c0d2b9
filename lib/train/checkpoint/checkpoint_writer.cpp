#include "lib/train/checkpoint/checkpoint_writer.h"

#include <ATen/ATen.h>

#include "lib/core/outcome.h"
#include "lib/device/cpu.h"

namespace lockstep {

CheckpointWriter::CheckpointWriter(RunFolder& folder, int64_t keep) : folder_(folder), keep_(keep) {
  worker_.submit(compute_serially_on_this_thread);
}

void CheckpointWriter::start(Checkpoint live, const RunFolder::Occasion& occasion, Json summary) {
  wait();
  // The copies keep their memory layout, so that training waits only for plain copies of memory.
  for (NamedTensors* tensors : {&live.model, &live.optimizer}) {
    for (auto& [name, tensor] : *tensors)
      tensor = tensor.detach().to(at::kCPU, tensor.scalar_type(), /*non_blocking=*/false, /*copy=*/true);
  }
  saving_ = worker_.submit([this, copy = std::move(live), occasion, summary = std::move(summary)]() mutable {
    write(std::move(copy), occasion, std::move(summary));
  });
}

void CheckpointWriter::write(Checkpoint checkpoint, const RunFolder::Occasion& occasion, Json summary) {
  for (NamedTensors* tensors : {&checkpoint.model, &checkpoint.optimizer}) {
    for (auto& [name, tensor] : *tensors) {
      tensor = tensor.contiguous();
      if (may_be_infinite_.contains(name) || std::isfinite(tensor.sum().item<double>())) continue;
      record_outcome("diverged");
      fail("{} is no longer finite at step {}, and was not saved; resume with a lower optimizer.lr and --allow-change",
           name, checkpoint.state.step);
    }
  }
  folder_.save(checkpoint, occasion, keep_);
  summary["weights_hash"] = weights_hash(checkpoint.model);
  folder_.write_summary(summary);
}

void CheckpointWriter::allow_present_infinities(const NamedTensors& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (tensor.is_floating_point() && !tensor.requires_grad() && tensor.isinf().any().item<bool>())
      may_be_infinite_.insert(name);
  }
}

void CheckpointWriter::check() {
  if (saving_.valid() && saving_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) wait();
}

void CheckpointWriter::wait() {
  if (saving_.valid()) std::exchange(saving_, {}).get();
}

}  // namespace lockstep
