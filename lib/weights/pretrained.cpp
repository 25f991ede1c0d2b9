#include "lib/weights/pretrained.h"

#include <ATen/ATen.h>
#include "lib/core/mapped_file.h"

#include "lib/core/error.h"
#include "lib/core/notices.h"
#include "lib/weights/key_prefixes.h"
#include "lib/weights/safetensors.h"
#include "lib/weights/torch_file.h"

namespace lockstep {
namespace {

std::string count_with_example(const std::vector<std::string>& keys, const char* what) {
  return keys.empty() ? "" : fmt::format("; {} {}, such as {}", keys.size(), what, keys.front());
}

}  // namespace

NamedTensors read_weights(const Path& path) {
  const auto provided = ProvidedFile::find(path);
  return parse_weights(provided ? *provided : read_file(path), path);
}

NamedTensors parse_weights(std::string bytes, const Path& path) {
  constexpr size_t kTarMagicAt = 257;
  NamedTensors found;
  if (is_torch_file(bytes)) {
    found = with_context(path, [&] { return parse_torch_file(bytes); });
  } else if (bytes.size() > sizeof(uint64_t) && bytes[sizeof(uint64_t)] == '{') {
    found = parse_safetensors(std::move(bytes), path).tensors;
  } else if (bytes.size() > kTarMagicAt && bytes.compare(kTarMagicAt, 5, "ustar") == 0) {
    bad_input("{} is a tar archive, as PyTorch 0.1 wrote them; load and save it again in Python", path.string());
  } else {
    bad_input("{} is neither a safetensors file nor a file written by torch.save", path.string());
  }
  NamedTensors weights;
  for (const auto& [key, tensor] : found) {
    if (key.starts_with("optimizer.")) continue;
    weights[without_wrappers(key)] = tensor;
    if (key.find("_orig_mod.") != std::string::npos)
      note("compiled keys", path, "removed torch.compile's '_orig_mod.' from its keys");
  }
  return weights;
}

NamedTensors under_prefix(const NamedTensors& tensors, const std::string& prefix) {
  NamedTensors under;
  for (const auto& [key, tensor] : tensors) {
    if (key.starts_with(prefix)) under[key.substr(prefix.size())] = tensor;
  }
  return under;
}

std::string load_matching(const NamedTensors& sources, const NamedTensors& targets, const std::string& where) {
  NamedTensors matched;
  std::vector<std::string> missing;
  std::vector<std::string> unused;
  for (const auto& [key, tensor] : targets) {
    if (sources.contains(key)) {
      matched[key] = tensor;
    } else if (!key.ends_with(".num_batches_tracked")) {  // Older files have none.
      missing.push_back(key);
    }
  }
  for (const auto& [key, tensor] : sources) {
    if (!targets.contains(key)) unused.push_back(key);
  }
  if (targets.empty()) bad_input("{} cannot be loaded, because the model has no tensors for it to fill", where);
  if (matched.empty()) {
    bad_input("{} belongs to another model: it has {}, where keys such as {} are needed", where,
              unused.empty() ? "no tensor" : "keys such as " + unused.front(), targets.begin()->first);
  }
  copy_by_key(sources, matched, where);
  return fmt::format("{}: loaded {} of {} tensors{}{}", where, matched.size(), matched.size() + missing.size(),
                     count_with_example(missing, "keep their random initialisation"),
                     count_with_example(unused, "in the file are not used"));
}

at::Tensor fit_input_channels(const at::Tensor& weight, int64_t channels) {
  if (weight.dim() < 2 || weight.size(1) == channels) return weight;
  std::vector<int64_t> sizes = weight.sizes().vec();
  sizes[1] = channels;
  return at::zeros(sizes, weight.options()).index_add_(1, at::arange(weight.size(1)).clamp_max(channels - 1), weight);
}

}  // namespace lockstep
