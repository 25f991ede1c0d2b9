#include "lib/families/volume/import/generated.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

#include "lib/families/volume/models/topology.h"
#include "lib/families/volume/records.h"
#include "lib/family/generated_data.h"

namespace lockstep::volume {
namespace {

Plan make_plan(const GeneratorSettings& settings, const Extent& size) {
  Plan plan{std::vector(settings.channels, Channel{"nonorm"})};
  for (int64_t label = 0; label < settings.classes; ++label) {
    plan.labels.values.push_back(label);
    plan.labels.names.push_back(label == 0 ? "background" : fmt::format("blob {}", label));
  }
  const auto side = [&](size_t axis) { return static_cast<double>(size[axis]); };
  const Proposal proposal =
      propose_sizes({side(0), side(1), side(2)}, plan.spacing, settings.samples, settings.classes);
  plan.patch = proposal.patch;
  plan.batch = proposal.batch;
  return plan;
}

class GeneratedBlobs : public Items {
 public:
  GeneratedBlobs(const GeneratorSettings& settings, const Extent& size, bool trains)
      : settings_(settings),
        size_(size),
        samples_(generated_samples(settings, trains)),
        key_(generated_key(settings, trains)),
        description_(describe(make_plan(settings, size), /*folds=*/0)) {}

  const Description& description() const override { return description_; }
  int64_t size() const override { return samples_; }
  int64_t typical_bytes() const override { return count_voxels(size_) * (4 * settings_.channels + 2); }
  uint64_t stamp(int64_t item) const override { return make_key(key_, size_[0], size_[1], size_[2], item); }

  Record convert(int64_t item) const override {
    Random random(make_key(key_, item));
    const at::Tensor labels = at::zeros(size_, at::kChar);
    for (int64_t label = 1; label < settings_.classes; ++label) {
      at::Tensor distance = at::zeros({}, at::kFloat);
      for (const int64_t length : size_) {
        const double centre = random.uniform(0.25, 0.75);
        const at::Tensor along = (at::arange(length, at::kFloat) / length - centre) / random.uniform(0.15, 0.3);
        distance = distance.unsqueeze(-1) + along.square();
      }
      labels.masked_fill_(distance < 1, label);
    }
    const at::Tensor image = at::empty({settings_.channels, size_[0], size_[1], size_[2]}, at::kFloat);
    const std::span known = span_of<const int8_t>(labels);
    for (const at::Tensor& channel : image.unbind()) {
      for (size_t voxel = 0; float& value : span_of<float>(channel))
        value = static_cast<float>(known[voxel++] + random.uniform(-1, 1));
    }
    return make_record({image, labels, labels, {{}, size_}, {1, 1, 1}}, fmt::format("blobs {}", item), {},
                       random.bits());
  }

 private:
  GeneratorSettings settings_;
  Extent size_;
  int64_t samples_;
  Key key_;
  Description description_;
};

}  // namespace

void GeneratorSettings::declare(Schema& schema) {
  declare_generated_data(schema, *this, "cases", [&] {
    schema
        .add("data.generated.size", size,
             "Size of each generated volume in voxels, as [z, y, x]; unset means data.patch, or else 32 on each axis")
        .length(3)
        .within(1, 1024);
    schema.add("data.generated.channels", channels, "Number of channels of each generated volume").within(1, 64);
    schema.add("data.generated.classes", classes, "Number of labels in the generated volumes, including the background")
        .within(2, kIgnored);
  });
}

std::unique_ptr<Items> generate_blobs(const GeneratorSettings& settings, const std::vector<int64_t>& patch,
                                      const std::string& split) {
  const std::vector<int64_t>& size = settings.size.empty() ? patch : settings.size;
  return std::make_unique<GeneratedBlobs>(
      settings, size.empty() ? Extent{32, 32, 32} : Extent{size[0], size[1], size[2]}, split == "train");
}

}  // namespace lockstep::volume
