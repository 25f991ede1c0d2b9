#include "lib/train/step/parameter_groups.h"

#include <algorithm>
#include <cmath>
#include <regex>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/weights/key_patterns.h"

namespace lockstep {
namespace {

struct Group {
  std::string pattern;
  double lr_factor = 1;
  std::optional<double> weight_decay;
};

std::vector<Group> parse_groups(const std::vector<std::string>& texts) {
  std::vector<Group> groups;
  for (const std::string& text : texts) {
    Group& group = groups.emplace_back();
    Schema schema;
    schema.add("pattern", group.pattern, "");
    schema.add("lr_factor", group.lr_factor, "").within(0, 1e6);
    schema.add("weight_decay", group.weight_decay, "").within(0, 1e6);
    if (text.starts_with('{')) {
      Config config = parse_config(text, "optimizer.groups");
      for (auto& [key, value] : config) value.origin = "optimizer.groups";
      schema.apply(config);
    }
    if (group.pattern.empty()) {
      bad_input("optimizer.groups has '{}', but a group is written {{pattern: 'fc.*', lr_factor: 10, weight_decay: 0}}",
                text);
    }
  }
  return groups;
}

/// The key up to its first numbered module, such as "layer2.0", "Mixed_5b" or "encoder.layers.encoder_layer_3", or an
/// empty string.
std::string block_of(const std::string& key) {
  static const std::regex kNumbered(R"((^|[._])[0-9]+[a-z]?\.)");
  std::smatch found;
  return std::regex_search(key, found, kNumbered) ? found.prefix().str() + found.str() : "";
}

/// For keys in the model's order, counts the layers after each. The stem, each numbered block and the head are layers.
std::vector<int> count_later_layers(const std::vector<std::string>& keys) {
  std::vector<std::string> blocks(keys.size());
  std::ranges::transform(keys, blocks.begin(), block_of);
  if (std::ranges::all_of(blocks, &std::string::empty))
    std::ranges::transform(keys, blocks.begin(), [](const std::string& key) { return key.substr(0, key.find('.')); });
  std::vector<int> later(keys.size());
  for (size_t i = keys.size() - 1; i-- > 0;) later[i] = later[i + 1] + (blocks[i] != blocks[i + 1] ? 1 : 0);
  return later;
}

}  // namespace

void GroupSettings::declare(Schema& schema) {
  schema
      .add("optimizer.decay_norms_and_biases", decay_norms_and_biases,
           "Apply optimizer.weight_decay to biases and to all other parameters with at most one axis, such as the "
           "weights of norms")
      .may_change_if_allowed();
  schema
      .add("optimizer.layer_decay", layer_decay,
           "Layer-wise learning rate decay: each layer's learning rate is this factor times that of the next layer")
      .within(0, 1)
      .may_change_if_allowed();
  schema
      .add("optimizer.groups", groups,
           "Parameter groups, as in [{pattern: 'fc.*', lr_factor: 10, weight_decay: 0}]; a parameter belongs to the "
           "first group whose shell pattern matches its key in the state dict")
      .may_change_if_allowed();
}

void GroupSettings::check() const { parse_groups(groups); }

std::vector<ParameterOptions> GroupSettings::assign(const FlatParameters& parameters, double weight_decay) const {
  const std::vector<FlatParameters::Entry>& entries = parameters.entries();
  std::vector<std::string> keys(entries.size());  // The entries begin with the last layer.
  std::ranges::transform(entries, keys.rbegin(), &FlatParameters::Entry::name);
  const std::vector<int> later_layers = count_later_layers(keys);
  const std::vector<Group> parsed = parse_groups(groups);
  for (const Group& group : parsed)
    require_match("optimizer.groups, which sees only the parameters that are trained", group.pattern, keys);

  std::vector<ParameterOptions> options(entries.size());
  std::vector<bool> is_used(parsed.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    const auto& [key, parameter, offset] = entries[i];
    const bool decays = decay_norms_and_biases || (parameter.dim() > 1 && !key.ends_with(".bias"));
    options[i] = {std::pow(layer_decay, later_layers[entries.size() - 1 - i]), decays ? weight_decay : 0};
    for (size_t number = 0; number < parsed.size(); ++number) {
      if (!matches_key(parsed[number].pattern, key)) continue;
      options[i] = {options[i].lr_factor * parsed[number].lr_factor,
                    parsed[number].weight_decay.value_or(options[i].weight_decay)};
      is_used[number] = true;
      break;
    }
  }
  if (const auto unused = std::ranges::find(is_used, false); unused != is_used.end()) {
    bad_input("optimizer.groups: all that '{}' matches belongs to earlier groups; put the narrower pattern first",
              parsed[unused - is_used.begin()].pattern);
  }
  return options;
}

std::vector<std::string> describe_groups(const FlatParameters& parameters,
                                         const std::vector<ParameterOptions>& options) {
  struct Members {
    ParameterOptions options;
    std::string first_key;
    int64_t tensors = 0;
    int64_t values = 0;
  };
  std::vector<Members> groups;
  for (size_t i = options.size(); i-- > 0;) {
    const FlatParameters::Entry& entry = parameters.entries()[i];
    auto group = std::ranges::find(groups, options[i], &Members::options);
    if (group == groups.end()) group = groups.insert(groups.end(), {options[i], entry.name});
    ++group->tensors;
    group->values += entry.parameter.numel();
  }
  if (groups.size() == 1 && groups[0].options.lr_factor == 1) return {};
  std::vector<std::string> lines(groups.size());
  std::ranges::transform(groups, lines.begin(), [](const Members& group) {
    return fmt::format("learning rate times {:.4g} and weight decay {:g} for {} in {}, such as {}",
                       group.options.lr_factor, group.options.weight_decay, format_count(group.values, "parameter"),
                       format_count(group.tensors, "tensor"), group.first_key);
  });
  return lines;
}

}  // namespace lockstep
