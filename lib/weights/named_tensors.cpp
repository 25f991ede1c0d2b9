#include "lib/weights/named_tensors.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include "lib/core/error.h"
#include "lib/core/hash.h"

namespace lockstep {

ByteView bytes_of_tensor(const at::Tensor& tensor) {
  return {static_cast<const uint8_t*>(tensor.const_data_ptr()), tensor.nbytes()};
}

NamedTensors on_host(NamedTensors tensors) {
  for (auto& [name, tensor] : tensors) tensor = tensor.detach().cpu();
  return tensors;
}

uint64_t hash_tensors(const NamedTensors& tensors, uint64_t seed) {
  for (const auto& [name, tensor] : tensors) {
    seed = hash_bytes(bytes_of_tensor(tensor.detach().cpu().contiguous()), hash_text(name, seed));
  }
  return seed;
}

void copy_by_key(const NamedTensors& sources, const NamedTensors& targets, const std::string& where) {
  const at::NoGradGuard no_gradients;
  for (const auto& [name, target] : targets) {
    const auto source = sources.find(name);
    if (source == sources.end()) bad_input("{} has no tensor '{}', so it belongs to another model", where, name);
    if (source->second.sizes() != target.sizes()) {
      bad_input("{}: '{}' has the shape {}, but the model needs {}", where, name, source->second.sizes().vec(),
                target.sizes().vec());
    }
    target.copy_(source->second);
  }
}

}  // namespace lockstep
