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

std::string show_unmatched_keys(const NamedTensors& file, const NamedTensors& model) {
  const auto only_in = [](const NamedTensors& one, const NamedTensors& other) {
    constexpr size_t kShown = 3;
    std::vector<std::string> keys;
    for (const auto& [key, tensor] : one) {
      if (!other.contains(key)) keys.push_back(key);
    }
    const std::string rest = keys.size() > kShown ? fmt::format(" and {} more", keys.size() - kShown) : "";
    return keys.empty()
               ? "none"
               : fmt::format("{}{}", fmt::join(std::span(keys).first(std::min(kShown, keys.size())), ", "), rest);
  };
  return fmt::format("; keys only in the file: {}; keys only in the model: {}", only_in(file, model),
                     only_in(model, file));
}

void copy_by_key(const NamedTensors& sources, const NamedTensors& targets, const std::string& where) {
  const at::NoGradGuard no_gradients;
  for (const auto& [name, target] : targets) {
    const auto source = sources.find(name);
    if (source == sources.end())
      bad_input("{} has no tensor '{}', so it belongs to another model{}", where, name,
                show_unmatched_keys(sources, targets));
    if (source->second.sizes() != target.sizes()) {
      bad_input("{}: '{}' has the shape {}, but the model needs {}", where, name, source->second.sizes().vec(),
                target.sizes().vec());
    }
    target.copy_(source->second);
  }
}

}  // namespace lockstep
