#include "lib/families/volume/records.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "data_hdf5/folds.h"

namespace lockstep::volume {
namespace {

/// Returns sampled voxels as flat indices in C order, one label after another, and the offset at which each label ends.
std::pair<std::vector<int32_t>, std::vector<int64_t>> index_foreground(const at::Tensor& labels, Key key) {
  std::array<std::vector<int32_t>, kIgnored> by_label;
  for (int32_t voxel = 0; const int8_t label : span_of<const int8_t>(labels)) {
    if (label > 0 && label != kIgnored) by_label[static_cast<uint8_t>(label)].push_back(voxel);
    ++voxel;
  }
  std::vector<int32_t> voxels;
  std::vector<int64_t> ends;
  for (const std::vector<int32_t>& all : by_label) {
    if (all.empty()) continue;
    const int64_t count = std::ssize(all);
    const Permutation shuffled(count, make_key(key, ends.size()));
    for (int64_t i = 0; i < std::max(std::min<int64_t>(10'000, count), divide_up(count, 100)); ++i)
      voxels.push_back(all[shuffled(i)]);
    ends.push_back(std::ssize(voxels));
  }
  return {voxels, ends};
}

}  // namespace

Description describe(const Plan& plan, int64_t folds) {
  Description description{kFamilyName,
                          {{"image", DType::float32, 4, {1, 16, 16, 32}},
                           {"labels", DType::int8, 3, {32, 32, 32}},
                           {"foreground", DType::int32, 1, {1024}},
                           {"foreground_ends", DType::int64, 1},
                           {"truth", DType::int8, 3},
                           {"crop", DType::int64, 2},
                           {"spacing", DType::float64, 1},
                           {kTrainFolds, DType::int64, 0},
                           {kValFolds, DType::int64, 0},
                           {"name", DType::uint8, 1}},
                          plan.to_json()};
  description.attributes["folds"] = folds;
  if (plan.is_in_ras) description.version = 2;
  return description;
}

Record make_record(const Prepared& prepared, const std::string& name, const Folds& folds, Key key) {
  const auto [voxels, ends] = index_foreground(prepared.labels, key);
  return {to_array(prepared.image),
          to_array(prepared.labels),
          to_array(at::tensor(voxels)),
          to_array(at::tensor(ends)),
          to_array(prepared.truth),
          to_array(at::stack({at::tensor(prepared.crop.corner), at::tensor(prepared.crop.size)})),
          to_array(at::tensor(prepared.spacing)),
          Array::of_integer(folds.train),
          Array::of_integer(folds.val),
          Array::of_text(name)};
}

Prepared read_whole(const StoredSample& stored) {
  const auto read = [&](const char* field) { return to_tensor(stored.read(field)); };
  const at::Tensor crop = read("crop");
  return {read("image"),
          read("labels"),
          read("truth"),
          {triple<int64_t>(crop[0]), triple<int64_t>(crop[1])},
          triple<double>(read("spacing"))};
}

Extent stored_size(const StoredSample& stored) {
  const Shape shape = stored.shape("labels");
  return {shape.at(0), shape.at(1), shape.at(2)};
}

Patch read_patch(const StoredSample& stored, const VoxelBox& box) {
  const Extent whole = stored_size(stored);
  Shape corner(3);
  Shape size(3);
  std::vector<int64_t> padding;  // From the last axis on.
  for (int axis = 2; axis >= 0; --axis) {
    corner[axis] = std::clamp<int64_t>(box.corner[axis], 0, whole[axis] - 1);
    size[axis] = std::clamp(box.corner[axis] + box.size[axis], corner[axis] + 1, whole[axis]) - corner[axis];
    padding.push_back(corner[axis] - box.corner[axis]);
    padding.push_back(box.size[axis] - size[axis] - padding.back());
  }
  const auto padded = [&](Array array, int value) {
    const at::Tensor inside = to_tensor(std::move(array));
    return extent_of(inside) == box.size ? inside : at::constant_pad_nd(inside, padding, value).contiguous();
  };
  Patch patch{.labels = padded(stored.read_box("labels", corner, size), kOutside)};
  corner.insert(corner.begin(), 0);
  size.insert(size.begin(), stored.shape("image").at(0));
  patch.image = padded(stored.read_box("image", corner, size), 0);
  return patch;
}

std::optional<Extent> draw_foreground(const StoredSample& stored, Random& random) {
  const at::Tensor ends = to_tensor(stored.read("foreground_ends"));
  if (ends.numel() == 0) return std::nullopt;
  const int64_t label = random.below(ends.numel());
  const int64_t first = label > 0 ? ends[label - 1].item<int64_t>() : 0;
  const int64_t entry = first + random.below(std::max<int64_t>(1, ends[label].item<int64_t>() - first));
  const auto voxel = to_tensor(stored.read_box("foreground", {entry}, {1})).item<int64_t>();
  const Extent size = stored_size(stored);
  return Extent{voxel / size[2] / size[1], voxel / size[2] % size[1], voxel % size[2]};
}

}  // namespace lockstep::volume
