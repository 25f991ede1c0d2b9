#include "lib/family/pretrained_file.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/family/model_state.h"
#include "lib/weights/key_prefixes.h"
#include "lib/weights/pretrained.h"

namespace lockstep {
namespace {

using Notes = std::vector<std::string>;

std::string describe_replacement(const PretrainedFile::Head& head, const std::string& key, const at::Tensor& given,
                                 const at::Tensor& needed) {
  if (given.dim() > 0 && needed.dim() > 0 && given.size(0) != needed.size(0)) {
    return fmt::format("replaced the {}-{} head with a randomly initialised one for {}", given.size(0), head.output,
                       format_count(needed.size(0), head.output));
  }
  return fmt::format("replaced the head's tensor {} of shape {} with a randomly initialised one of shape {}", key,
                     given.sizes().vec(), needed.sizes().vec());
}

/// Removes the tensors of heads that do not fit the model from `weights`.
void replace_heads(const std::vector<PretrainedFile::Head>& heads, NamedTensors& weights,
                   const NamedTensors& model_tensors, Notes& notes) {
  for (const auto& [key, needed] : model_tensors) {
    const auto given = weights.find(key);
    if (given == weights.end() || given->second.sizes() == needed.sizes()) continue;
    const auto head = std::ranges::find_if(heads, [&](const auto& each) {
      return each.is_whole_key ? key == each.key_part : key.find(each.key_part) != std::string::npos;
    });
    if (head == heads.end()) continue;
    const std::string note = describe_replacement(*head, key, given->second, needed);
    if (std::ranges::count(notes, note) == 0) notes.push_back(note);
    weights.erase(given);
  }
}

void adapt_stem(const PretrainedFile::Stem& stem, NamedTensors& weights, const NamedTensors& model_tensors,
                Notes& notes) {
  if (!weights.contains(stem.key) || !model_tensors.contains(stem.key)) return;
  at::Tensor& weight = weights.at(stem.key);
  const at::Tensor& needed = model_tensors.at(stem.key);
  if (weight.dim() != needed.dim() || weight.size(1) == needed.size(1)) return;

  const std::vector<at::Tensor> parts = weight.chunk(stem.has_two_inputs && weight.size(1) % 2 == 0 ? 2 : 1, /*dim=*/1);
  const int64_t given_channels = parts.front().size(1);
  const int64_t channels = needed.size(1) / (stem.has_two_inputs ? 2 : 1);
  std::vector<std::string> changes;
  if (stem.has_two_inputs && parts.size() == 1) changes.emplace_back("both halves of the input get the same weights");
  if (given_channels < channels) changes.emplace_back("the weights of the added channels start at zero");
  if (given_channels > channels)
    changes.emplace_back("the weights of the removed channels are added to the last remaining channel");
  notes.push_back(fmt::format("adapted the first convolution, {}, from {} to {} ({})", stem.key, weight.size(1),
                              format_count(needed.size(1), "input channel"), fmt::join(changes, ", and ")));

  weight = fit_input_channels(parts.front(), channels);
  if (stem.has_two_inputs) weight = at::cat({weight, fit_input_channels(parts.back(), channels)}, /*dim=*/1);
}

std::string load(torch::nn::Module& model, const PretrainedFile& file) {
  const NamedTensors model_tensors = under_prefix(without_private_tensors(model_state(model)), file.prefix);
  NamedTensors weights = read_weights(file.path);
  if (NamedTensors part = under_prefix(weights, file.prefix); !part.empty()) weights = std::move(part);
  weights = with_keys_of(model_tensors, std::move(weights), file.path);
  if (file.prepare) file.prepare(weights, model_tensors);

  Notes notes;
  replace_heads(file.heads, weights, model_tensors, notes);
  for (const PretrainedFile::Stem& stem : file.stems) adapt_stem(stem, weights, model_tensors, notes);
  notes.insert(notes.begin(), load_matching(weights, model_tensors, file.path));
  return fmt::format("{}: {}", file.setting, fmt::join(notes, "; "));
}

}  // namespace

std::string load_pretrained_file(torch::nn::Module& model, const PretrainedFile& file) {
  return with_context(file.setting, [&] { return load(model, file); });
}

}  // namespace lockstep
