#include "lib/families/volume/probability_file.h"

#include <ATen/ATen.h>

#include "lib/core/long_work.h"

namespace lockstep::volume {

constexpr int64_t kValueBytes = sizeof(float);

ProbabilityFile::ProbabilityFile(const Path& path, const FileGrid& grid, const Targets& targets, const Extent& size,
                                 const VoxelBox& crop)
    : out_(path), grid_(grid), targets_(targets), size_(size), crop_(crop) {
  const std::vector<uint8_t> header = grid.header.for_channels(targets.outputs());
  out_.file().write(header);
  header_bytes_ = std::ssize(header);
}

int64_t ProbabilityFile::offset_of(int64_t output) const {
  return header_bytes_ + output * count_voxels(size_) * kValueBytes;
}

// Until commit(), each channel's place in the file holds only the crop, in the plan's order of axes.
void ProbabilityFile::add(const LogitBlock& block) {
  const at::Tensor chances =
      (targets_.are_regions() ? block.logits.sigmoid() : block.logits.softmax(0)).to(at::kCPU, at::kFloat).contiguous();
  const auto [corner, size] = block.own;
  if (chances.numel() == 0) return;
  const int64_t rows_at_once = size[2] == crop_.size[2] ? size[1] : 1;
  const auto* next = chances.const_data_ptr<float>();
  for (int64_t output = 0; output < chances.size(0); ++output) {
    for (int64_t z = corner[0]; z < corner[0] + size[0]; ++z) {
      for (int64_t y = corner[1]; y < corner[1] + size[1]; y += rows_at_once, next += rows_at_once * size[2]) {
        out_.file().write_at(offset_of(output) + ((z * crop_.size[1] + y) * crop_.size[2] + corner[2]) * kValueBytes,
                             bytes_of(std::span(next, rows_at_once * size[2])));
      }
    }
  }
}

void ProbabilityFile::commit() {
  const File written(out_.file().path(), File::Mode::read);
  const at::Tensor cropped = at::empty(crop_.size, at::kFloat);
  for (int64_t output = 0; output < targets_.outputs(); ++output) {
    report_long_work(1);
    written.read_at(offset_of(output), {static_cast<uint8_t*>(cropped.data_ptr()), cropped.nbytes()});
    const at::Tensor whole = at::full(size_, output < targets_.first_scored() ? 1 : 0, at::kFloat);
    part_of(whole, crop_).copy_(cropped);
    at::Tensor bytes = grid_.from_plan.apply(whole).view({-1, 1}).view(at::kByte);
    if (grid_.header.is_big_endian()) bytes = bytes.flip(1);
    out_.file().write_at(offset_of(output), span_of<const uint8_t>(bytes));
  }
  out_.commit();
}

}  // namespace lockstep::volume
