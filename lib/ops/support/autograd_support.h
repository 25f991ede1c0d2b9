#pragma once

// An autograd context can hold only tensors and plain values. These helpers store one object of any type in it.

#include <torch/autograd.h>

#include <memory>

namespace lockstep::ops {

struct KeptObject : torch::CustomClassHolder {
  explicit KeptObject(std::shared_ptr<const void> object) : object(std::move(object)) {}
  std::shared_ptr<const void> object;
};

inline void keep_for_backward(torch::autograd::AutogradContext& context, std::shared_ptr<const void> object) {
  context.saved_data["kept"] = c10::IValue::make_capsule(c10::make_intrusive<KeptObject>(std::move(object)));
}

/// Returns the object stored by keep_for_backward(). It is valid as long as the context is.
template <class Object>
const Object* kept_for_backward(torch::autograd::AutogradContext& context) {
  const auto kept = c10::static_intrusive_pointer_cast<KeptObject>(context.saved_data["kept"].toCapsule());
  return static_cast<const Object*>(kept->object.get());
}

/// Whether nothing else refers to a gradient that a backward pass has received. Writing a result over it then saves
/// fetching other memory into the cache. Ask before copying the tensor.
inline bool may_be_overwritten(const at::Tensor& gradient) {
  return gradient.use_count() == 1 && gradient.storage().use_count() == 1 && gradient.is_non_overlapping_and_dense() &&
         !gradient.requires_grad();
}

}  // namespace lockstep::ops
