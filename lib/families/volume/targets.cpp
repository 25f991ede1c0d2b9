#include "lib/families/volume/targets.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/families/volume/arrays.h"
#include "lib/formats/line_reader.h"
#include "lib/ops/constant.h"

namespace lockstep::volume {
namespace {

constexpr int64_t kLabels = kIgnored + 1;
constexpr std::string_view kNone = "none";

struct Region {
  std::string name;
  std::vector<int64_t> members;
};

std::vector<Region> parse_regions(const std::string& text, const Labels& labels, std::string_view setting) {
  std::vector<Region> regions;
  for (const std::string& entry : split_fields(text, ' ')) {
    const size_t equals = entry.rfind('=');
    Region& region = regions.emplace_back(Region{entry.substr(0, equals)});
    for (const std::string& member : split_fields(equals == std::string::npos ? "?" : entry.substr(equals + 1), ','))
      region.members.push_back(parse_integer(member).value_or(-1));
    const auto is_foreground = [&](int64_t label) {
      return label > 0 && std::ranges::binary_search(labels.values, label);
    };
    if (region.members.empty() || !std::ranges::all_of(region.members, is_foreground))
      bad_input("{} has '{}'; expected NAME=LABEL,LABEL with some of the data's labels {}", setting, entry,
                std::span(labels.values).subspan(1));
  }
  if (regions.empty()) bad_input("{} is blank; expected regions such as 'WT=1,2,3 TC=2,3', or {}", setting, kNone);
  return regions;
}

/// Each region writes the label that no later one has.
std::vector<int64_t> derive_order(std::span<const Region> regions) {
  std::vector<int64_t> order;
  for (size_t i = 0; i < regions.size(); ++i) {
    std::vector<int64_t> own = regions[i].members;
    for (const Region& later : regions.subspan(i + 1))
      std::erase_if(own, [&](int64_t label) { return std::ranges::count(later.members, label) > 0; });
    if (own.empty())
      bad_input(
          "in data.regions, later regions would overwrite all of {}; list the largest region first, or set "
          "data.region_order",
          regions[i].name);
    order.push_back(own[0]);
  }
  return order;
}

}  // namespace

void TargetSettings::declare(Schema& schema) {
  schema.add("data.regions", regions,
             "Sets of labels that may overlap and each get a sigmoid output, such as 'WT=1,2,3 TC=2,3 ET=3'; the value "
             "'none' gives a softmax over the labels, and unset means the data's regions");
  schema
      .add("data.region_order", region_order,
           "One label value for each region of data.regions, which predictions write for that region, later regions "
           "overwriting earlier ones; unset means the data's regions_class_order, or else each region's first label "
           "that no later region has")
      .within(1, kIgnored - 1);
}

Targets::Targets(TargetSettings& settings, const Labels& labels) {
  if (settings.regions.empty()) settings.regions = labels.regions.empty() ? kNone : labels.regions;
  are_regions_ = settings.regions != kNone;
  if (!are_regions_) {
    for (size_t i = 0; i < labels.values.size(); ++i) add_output(labels.names.at(i), {labels.values[i]});
    painted_ = labels.values;
    return;
  }
  const std::vector<Region> regions = parse_regions(settings.regions, labels, "data.regions");
  for (const Region& region : regions) add_output(region.name, region.members);
  if (settings.region_order.empty() && settings.regions == labels.regions) settings.region_order = labels.region_order;
  if (settings.region_order.empty()) settings.region_order = derive_order(regions);
  painted_ = settings.region_order;
  if (painted_.size() != regions.size())
    bad_input("data.region_order is {}, but there are {}; give one label per region", painted_,
              format_count(std::ssize(regions), "region"));
  for (size_t i = 0; i < regions.size(); ++i) {
    if (std::ranges::count(regions[i].members, painted_[i]) == 0)
      bad_input(
          "data.region_order, or the data's regions_class_order, gives the region {} the label {}, which is not among "
          "its labels {}",
          regions[i].name, painted_[i], regions[i].members);
  }
}

Targets Targets::for_scoring(const std::string& regions, const Labels& labels, std::string_view setting) {
  if (TargetSettings of_labels{regions}; regions == kNone) return {of_labels, labels};
  Targets targets;
  targets.are_regions_ = true;
  for (const Region& region : parse_regions(regions, labels, setting)) targets.add_output(region.name, region.members);
  return targets;
}

void Targets::add_output(const std::string& name, const std::vector<int64_t>& members) {
  membership_.resize(membership_.size() + kLabels);
  for (const int64_t label : members) membership_.at(outputs() * kLabels + label) = 1;
  names_.push_back(name);
}

at::Tensor Targets::encode(const at::Tensor& labels, at::ScalarType type) const {
  return ops::constant(membership_, labels.options().dtype(type))
      .view({outputs(), kLabels})
      .gather(1, labels.reshape({1, -1}).to(at::kLong).expand({outputs(), -1}))
      .unflatten(1, labels.sizes());
}

at::Tensor Targets::mask(const at::Tensor& labels, int64_t output) const {
  at::Tensor inside = at::zeros(labels.sizes(), at::kBool);
  for (int64_t label = 0; label < kLabels; ++label) {
    if (membership_.at(output * kLabels + label) != 0) inside.logical_or_(labels == label);
  }
  return inside;
}

at::Tensor Targets::decode(const std::function<at::Tensor(int64_t)>& logits) const {
  at::Tensor highest = logits(0);
  at::Tensor labels = at::zeros(highest.sizes(), highest.options().dtype(at::kChar));
  if (are_regions_) labels.masked_fill_(highest > 0, painted_[0]);
  for (int64_t output = 1; output < outputs(); ++output) {
    const at::Tensor next = logits(output);
    labels.masked_fill_(are_regions_ ? next > 0 : next > highest, painted_[output]);
    if (!are_regions_) highest = at::maximum(highest, next);
  }
  return labels;
}

}  // namespace lockstep::volume
