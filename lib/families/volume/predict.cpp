#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include "lib/core/text.h"
#include "lib/families/volume/family.h"
#include "lib/families/volume/inference.h"
#include "lib/family/finite_prediction.h"
#include "lib/formats/raster.h"
#include "lib/imaging/slice_picture.h"

namespace lockstep::volume {

PredictionFiles Volume::prediction_files(const Path& input) const {
  const std::string extension = nifti_extension(input);
  if (extension.empty() || input.filename().native().starts_with('_')) return {};
  const CaseFiles files = case_of(input, plan_.channels);
  require_channels(files, plan_);
  return {files.images, {files.name + extension, files.name + ".png"}};
}

std::string Volume::predict(const Ensemble<Model>& models, std::span<const Path> inputs,
                            std::span<const Path> outputs) const {
  const Scan scan = read_scan({outputs[1].stem(), {inputs.begin(), inputs.end()}}, plan_);
  const Prepared prepared = with_context(inputs[0], [&] { return prepare(scan, plan_); });
  const at::Tensor logits = slide_window(models, prepared.image, topology_.patch, settings_.mirror_windows);
  check_prediction_is_finite(logits, inputs[0]);
  const at::Tensor labels = at::empty(extent_of(scan.image), at::kByte);
  labels.permute(plan_.axes).copy_(label_scan(logits, targets_, prepared.crop, extent_of(prepared.truth)));

  const at::Tensor as_stored = scan.turn.inverse().apply(labels);
  write_nifti_labels(outputs[0], scan.header, span_of<const uint8_t>(as_stored));
  write_png(outputs[1],
            draw_slices(voxels_of<const float>(scan.image[0]), labels.const_data_ptr<uint8_t>(), scan.spacing));
  std::vector<std::string> amounts = targets_.scored_names();
  for (int64_t output = targets_.first_scored(); std::string& amount : amounts) {
    const auto voxels = targets_.mask(labels, output++).count_nonzero().item<double>();
    amount += fmt::format(" {:.2f} ml", voxels * scan.spacing[0] * scan.spacing[1] * scan.spacing[2] / 1000);
  }
  return fmt::format("{}", fmt::join(amounts, ", "));
}

// The middle patch, on the grid that the network sees.
Illustration Volume::illustrate(Model& model, const Reader& reader, const Draw& draw) const {
  const auto stored = reader.open(draw.index);
  const Prepared whole = read_whole(*stored);
  VoxelBox middle{{}, extent_of(whole.image)};
  for (size_t axis = 0; axis < 3; ++axis) {
    middle.corner[axis] = std::max<int64_t>(middle.size[axis] - topology_.patch[axis], 0) / 2;
    middle.size[axis] = std::min(middle.size[axis], topology_.patch[axis]);
  }
  const at::Tensor image = part_of(whole.image, middle).contiguous();
  const at::Tensor logits = slide_window(std::array{&model}, image, topology_.patch, /*mirror=*/false);
  Illustration illustration{.caption = stored->read("name").text() + ": truth, prediction"};
  for (const at::Tensor& labels :
       {part_of(whole.labels, middle), targets_.decode([&](int64_t output) { return logits[output]; })}) {
    const at::Tensor shown = labels.masked_fill(labels == kIgnored, 0).clamp_min(0).to(at::kByte).contiguous();
    illustration.images.push_back(
        draw_slices(voxels_of<const float>(image[0]), shown.const_data_ptr<uint8_t>(), plan_.spacing));
  }
  return illustration;
}

}  // namespace lockstep::volume
