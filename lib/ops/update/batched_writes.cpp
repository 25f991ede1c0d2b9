#include "lib/ops/batched_writes.h"

#include <ATen/ATen.h>

#include "lib/ops/gpu/gpu_tensors.h"
#include "lib/ops/tuning.h"
#include "lib/ops/update/update_kernels.h"

namespace lockstep::ops {
namespace {

using kernels::GpuWrites;
using Write = BatchedWrites::Write;

void write_on_gpu(const std::vector<Write>& writes) {
  GpuWrites problem{};
  for (int blocks = 0; const auto& [to, from, scale, adds] : writes) {
    blocks += static_cast<int>(kernels::pieces_of(to.numel(), GpuWrites::kValuesPerBlock));
    problem.writes[problem.count++] = {address_of(from),
                                       floats(to),
                                       static_cast<int>(to.numel()),
                                       static_cast<float>(scale),
                                       blocks,
                                       number_type(from.defined() ? from : to),
                                       adds};
  }
  run_on_gpu(writes.front().to.device(), problem);
}

bool kernel_agrees(at::Device device) {
  const at::Tensor before = trial_values({4, 2100}, 0);
  const at::Tensor from = trial_values({2100}, 1);
  const at::Tensor to = before.to(at::kFloat).to(device);
  write_on_gpu({{to[0], from.to(at::kBFloat16).to(device)},
                {to[1], from.to(at::kHalf).to(device), 1, /*adds=*/true},
                {to[2], from.to(at::kFloat).to(device), 3, /*adds=*/true},
                {to[3], {}, 5, /*adds=*/true}});
  return is_within(0, to, at::stack({from, before[1] + from, before[2] + 3 * from, before[3] + 5}));
}

bool has_kernel_for(const Write& write) {
  constexpr int64_t kMostValues = 1 << 30;
  const at::Tensor& to = write.to;
  const bool fits = has_gpu_type(to) && to.scalar_type() == at::kFloat && to.is_non_overlapping_and_dense() &&
                    to.numel() <= kMostValues &&
                    (!write.from.defined() || (has_gpu_type(write.from) && have_same_layout(write.from, to)));
  if (!fits) return false;
  static const bool is_right = passes_its_trial("batched writes", [&] { return kernel_agrees(to.device()); });
  return is_right;
}

}  // namespace

bool BatchedWrites::postpone(const Write& write) {
  const auto has_same_destination = [&](const Write& other) { return other.to.data_ptr() == write.to.data_ptr(); };
  if (waiting_.size() == GpuWrites::kMost || std::ranges::any_of(waiting_, has_same_destination)) flush();
  if (!has_kernel_for(write)) return false;
  waiting_.push_back(write);
  return true;
}

void BatchedWrites::assign(const at::Tensor& to, const at::Tensor& from) {
  if (!postpone({to, from, from.defined() ? 1.0 : 0.0})) from.defined() ? to.copy_(from) : to.zero_();
}

void BatchedWrites::add(const at::Tensor& to, const at::Tensor& from, double scale) {
  if (!postpone({to, from, scale, /*adds=*/true})) to.add_(from, scale);
}

void BatchedWrites::add(const at::Tensor& to, double constant) {
  if (!postpone({to, {}, constant, /*adds=*/true})) to.add_(constant);
}

void BatchedWrites::flush() {
  if (!waiting_.empty()) write_on_gpu(std::exchange(waiting_, {}));
}

}  // namespace lockstep::ops
