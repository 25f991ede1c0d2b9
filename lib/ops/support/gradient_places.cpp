#include "lib/ops/gradient_places.h"

#include <ATen/ATen.h>

#include <unordered_map>

namespace lockstep::ops {
namespace {

// On the CPU, the backward pass runs on the thread that calls backward().
thread_local std::unordered_map<const c10::TensorImpl*, at::Tensor> places;

}  // namespace

void offer_gradient_place(const at::Tensor& parameter, const at::Tensor& place) {
  places[parameter.unsafeGetTensorImpl()] = place;
}

void withdraw_gradient_places() { places.clear(); }

at::Tensor take_gradient_place(const at::Tensor& weight) {
  const auto offered = places.extract(weight.unsafeGetTensorImpl());
  // Return a tensor object that nobody else references, or autograd would copy it.
  return offered.empty() ? at::empty_like(weight) : offered.mapped().detach();
}

}  // namespace lockstep::ops
