#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include "lib/core/text.h"
#include "lib/families/volume/family.h"
#include "lib/families/volume/inference.h"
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
  if (!logits.sum().isfinite().item<bool>())
    fail("the model gives logits that are not finite for {}", inputs[0].string());
  const at::Tensor labels = at::empty(extent_of(scan.image), at::kByte);
  labels.permute(plan_.axes).copy_(label_scan(logits, targets_, prepared.crop, extent_of(prepared.truth)));

  write_nifti_labels(outputs[0], scan.header, span_of<const uint8_t>(labels));
  write_png(outputs[1],
            draw_slices(voxels_of<const float>(scan.image[0]), labels.const_data_ptr<uint8_t>(), scan.spacing));
  std::vector<std::string> amounts = targets_.scored_names();
  for (int64_t output = targets_.first_scored(); std::string& amount : amounts) {
    const auto voxels = targets_.mask(labels, output++).count_nonzero().item<double>();
    amount += fmt::format(" {:.2f} ml", voxels * scan.spacing[0] * scan.spacing[1] * scan.spacing[2] / 1000);
  }
  return fmt::format("{}", fmt::join(amounts, ", "));
}

}  // namespace lockstep::volume
