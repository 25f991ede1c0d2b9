#include "lib/train/step/global_sums.h"

#include <ATen/ATen.h>

namespace lockstep {

GlobalSums::GlobalSums(const LossLayout& layout, const at::TensorOptions& options) {
  int64_t end = 0;
  for (const auto& sum : layout.global_sums) end += count_elements(sum.shape);
  flat_ = at::zeros({end}, options);
  for (const auto& sum : layout.global_sums) {
    end -= count_elements(sum.shape);
    totals_[sum.name] = flat_.narrow(0, end, count_elements(sum.shape)).view(sum.shape);
  }
}

void GlobalSums::add(const Sums& local) {
  const at::Tensor& part = parts_.emplace_back(at::empty_like(flat_));
  for (const auto& [name, total] : totals_)
    part.as_strided(total.sizes(), total.strides(), total.storage_offset()).copy_(local.at(name).detach());
  flat_.add_(part);
}

Sums GlobalSums::substitute(Sums local) const {
  for (const auto& [name, total] : totals_) {
    at::Tensor& part = local.at(name);
    part = total + (part - part.detach());
  }
  return local;
}

}  // namespace lockstep
