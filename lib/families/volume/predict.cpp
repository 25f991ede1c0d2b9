#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include "lib/core/notices.h"
#include "lib/core/text.h"
#include "lib/families/volume/family.h"
#include "lib/families/volume/inference.h"
#include "lib/families/volume/probability_file.h"
#include "lib/family/finite_prediction.h"
#include "lib/formats/raster.h"
#include "lib/imaging/components.h"
#include "lib/imaging/slice_picture.h"

namespace lockstep::volume {

namespace {

constexpr const char* kProbabilitiesEnding = ".probabilities.nii";

struct LoadedScan {
  Prepared prepared;
  NiftiHeader header;
  Turn turn;  // From the file's order of voxels to the scan's.
  Spacing spacing{};
  at::Tensor first_channel;  // It is undefined for a packed case, which has no picture.
};

}  // namespace

class Volume::ScanPredictor : public Predictor {
 public:
  ScanPredictor(const Volume& family, const Ensemble<Model>& models)
      : family_(family), plan_(family.plan_), settings_(family.settings_.predict), models_(models) {}

  PredictionFiles files(const Path& input) const override {
    const std::string extension = nifti_extension(input);
    if (extension.empty() || input.filename().native().starts_with('_')) return {};
    const CaseFiles files = case_of(input, plan_.channels);
    require_channels(files, plan_);
    return {files.images, outputs_of(files.name, extension, settings_.pictures), files.name};
  }

  std::vector<std::string> outputs_of_packed(const Path& name) const override {
    return outputs_of(name, ".nii.gz", /*has_picture=*/false);
  }

  std::string memory_advice() const override {
    return fmt::format("lower validate.memory_gib, which is {}, or run fewer ranks on each host",
                       family_.settings_.memory_gib);
  }

  std::any read(const PredictionSample& sample) const override {
    if (sample.split != nullptr) return read_packed(sample);
    const Scan scan = read_scan({case_of(sample.inputs[0], plan_.channels).name, sample.inputs}, plan_);
    return LoadedScan{with_context(sample.name, [&] { return prepare(scan, plan_); }), scan.header, scan.turn,
                      scan.spacing, sample.further_output(".png") ? scan.image[0] : at::Tensor()};
  }

  std::vector<std::string> predict(std::span<const PredictionSample> samples) const override {
    const PredictionSample& sample = samples[0];
    const auto& scan = std::any_cast<const LoadedScan&>(sample.loaded);
    const Prepared& prepared = scan.prepared;
    const FileGrid grid{scan.header, to_scan().then(scan.turn.inverse())};
    std::optional<ProbabilityFile> probabilities;
    if (const auto path = sample.further_output(kProbabilitiesEnding))
      probabilities.emplace(*path, grid, family_.targets_, extent_of(prepared.truth), prepared.crop);

    at::Tensor labels = at::zeros(extent_of(prepared.truth), at::kChar);
    slide_window_in_blocks(models_, prepared.image, family_.sliding_window(), [&](const LogitBlock& block) {
      check_prediction_is_finite(block.logits, sample.name);
      const LogitBlock resampled = resample_block(block, extent_of(prepared.image), prepared.crop.size);
      label_block(resampled, family_.targets_, prepared.crop, labels);
      if (probabilities) probabilities->add(resampled);
    });
    labels = to_scan().apply(labels).view(at::kByte);
    if (settings_.largest_component) keep_largest_components(voxels_of<uint8_t>(labels));

    if (probabilities) probabilities->commit();
    write_nifti_labels(sample.outputs[0], scan.header, span_of<const uint8_t>(scan.turn.inverse().apply(labels)));
    if (const auto path = sample.further_output(".png"))
      write_png(*path, draw_slices(voxels_of<const float>(scan.first_channel), labels.const_data_ptr<uint8_t>(),
                                   scan.spacing));
    return {describe_amounts(labels, scan.spacing)};
  }

 private:
  /// From the plan's order of axes.
  Turn to_scan() const { return Turn{plan_.axes}.inverse(); }

  std::vector<std::string> outputs_of(const std::string& name, const std::string& extension, bool has_picture) const {
    std::vector<std::string> outputs{name + extension};
    if (has_picture) outputs.push_back(name + ".png");
    if (settings_.probabilities) outputs.push_back(name + kProbabilitiesEnding);
    return outputs;
  }

  LoadedScan read_packed(const PredictionSample& sample) const {
    family_.check(*sample.split);
    note_warning("packed scan", sample.split->name(),
                 fmt::format("a packed case has no place in the world, so its prediction is written {} with the origin "
                             "at 0; predict the scans' own files to get labels that lie on them",
                             plan_.is_in_ras ? "as RAS" : "without an orientation"));
    LoadedScan scan{read_whole(*sample.split->open(sample.index))};
    scan.spacing = to_scan().reorder(scan.prepared.spacing);
    scan.header =
        NiftiHeader::of_grid(to_scan().reorder(extent_of(scan.prepared.truth)), scan.spacing, plan_.is_in_ras);
    return scan;
  }

  std::string describe_amounts(const at::Tensor& labels, const Spacing& spacing) const {
    const Targets& targets = family_.targets_;
    const at::Tensor voxels = labels.flatten().bincount();
    std::vector<std::string> amounts = targets.scored_names();
    for (int64_t output = targets.first_scored(); std::string& amount : amounts) {
      const auto count = (voxels * targets.mask(at::arange(voxels.numel()), output++)).sum().item<double>();
      amount += fmt::format(" {:.2f} ml", count * spacing[0] * spacing[1] * spacing[2] / 1000);
    }
    return fmt::format("{}", fmt::join(amounts, ", "));
  }

  const Volume& family_;
  const Plan& plan_;
  const Settings::Predict& settings_;
  const Ensemble<Model>& models_;
};

std::unique_ptr<Predictor> Volume::make_predictor(const Ensemble<Model>& models) const {
  return std::make_unique<ScanPredictor>(*this, models);
}

PredictionFiles Volume::prediction_files(const Path& input) const { return ScanPredictor(*this, {}).files(input); }

std::string Volume::predict(const Ensemble<Model>& models, std::span<const Path> inputs,
                            std::span<const Path> outputs) const {
  return make_predictor(models)->predict_files(inputs, outputs);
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
