#include "lib/families/forecasting/ragged.h"

#include <ATen/ATen.h>

#include "lib/families/forecasting/padding.h"
#include "lib/ops/segments.h"

namespace lockstep::forecasting {
namespace {

at::Tensor join_tables(std::span<const Inputs> scenes, const std::string& name) {
  std::vector<int64_t> sizes = scenes[0].tables.at(name).row_shape;
  sizes.insert(sizes.begin(), 0);
  for (const Inputs& scene : scenes) sizes[0] += scene.tables.at(name).rows();
  at::Tensor joined = at::empty(sizes, at::kDouble);
  auto* out = joined.data_ptr<double>();
  for (const Inputs& scene : scenes) out = std::ranges::copy(scene.tables.at(name).values, out).out;
  return joined;
}

at::Tensor join_links(std::span<const Inputs> scenes, const std::string& name) {
  const std::vector<std::string>& into = scenes[0].links.at(name).into;
  int64_t size = 0;
  for (const Inputs& scene : scenes) size += std::ssize(scene.links.at(name).values);
  const at::Tensor joined = at::empty({size / std::ssize(into), std::ssize(into)}, at::kLong);
  auto* out = joined.data_ptr<int64_t>();
  std::vector<int64_t> offsets(into.size());
  for (const Inputs& scene : scenes) {
    const std::vector<int64_t>& values = scene.links.at(name).values;
    for (auto value = values.begin(); value != values.end();) {
      for (const int64_t offset : offsets) *out++ = *value++ + offset;
    }
    for (size_t i = 0; i < into.size(); ++i) offsets[i] += scene.tables.at(into[i]).rows();
  }
  return joined.squeeze(1);
}

}  // namespace

int64_t Inputs::Table::rows() const { return std::ssize(values) / c10::multiply_integers(row_shape); }

Batch join(std::span<const Inputs> scenes) {
  Batch batch{.counts = std::vector<int64_t>(scenes[0].counts.size())};
  for (const auto& [name, table] : scenes[0].tables) batch.tensors[name] = join_tables(scenes, name);
  for (const auto& [name, links] : scenes[0].links) batch.tensors[name] = join_links(scenes, name);
  for (const auto& [name, first] : scenes[0].segments) {
    std::vector<int64_t> lengths;
    for (const Inputs& scene : scenes) std::ranges::copy(scene.segments.at(name), std::back_inserter(lengths));
    batch.tensors[name] = ops::segment_table(at::tensor(lengths, at::kLong));
  }
  for (const Inputs& scene : scenes)
    std::ranges::transform(batch.counts, scene.counts, batch.counts.begin(), std::plus());
  batch.padder = make_padder(scenes[0]);
  return batch;
}

}  // namespace lockstep::forecasting
