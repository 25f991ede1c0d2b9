#include "lib/families/segmentation/import/generated.h"

#include <algorithm>

#include "lib/families/segmentation/records.h"
#include "lib/family/generated_data.h"

namespace lockstep::segmentation {
namespace {

class GeneratedScenes : public Items {
 public:
  explicit GeneratedScenes(const GeneratedSplit& split)
      : split_(split),
        description_(describe(split.bands, {split.classes})),
        survey_(make_survey(split.bands, split.classes)) {
    for (int label = 0; label <= kIgnored; ++label) {
      for (int band = 0; band < split.bands; ++band)
        levels_.push_back(static_cast<uint8_t>(Random(make_key(label, band)).below(192)));
    }
  }

  const Description& description() const override { return description_; }
  const Survey* survey() const override { return &survey_; }
  int64_t size() const override { return split_.samples; }
  int64_t typical_bytes() const override { return int64_t{split_.side} * split_.side * (split_.bands + 1); }
  uint64_t stamp(int64_t item) const override { return make_key(split_.key, split_.side, item); }

  Record convert(int64_t item) const override {
    constexpr int kRectangles = 6;
    Random random(make_key(split_.key, item));
    const int side = split_.side;
    Image mask({side, side}, 1);
    std::ranges::fill(mask.pixels, random.below(split_.classes));
    for (int i = 0; i <= kRectangles; ++i) {
      const auto extent = [&] {
        return 1 + static_cast<int>(i < kRectangles ? side / 4 + random.below(side / 2) : side / 8);
      };
      const Size size{extent(), extent()};
      const int64_t left = random.below(side - size.width + 1);
      const auto top = static_cast<int>(random.below(side - size.height + 1));
      const int64_t label = i < kRectangles ? random.below(split_.classes) : kIgnored;
      for (int y = top; y < top + size.height; ++y) std::fill_n(mask.row(y) + left, size.width, label);
    }

    Image image({side, side}, split_.bands);
    uint8_t* out = image.pixels.data();
    for (const uint8_t label : mask.pixels) {
      const uint64_t noise = random.bits();
      for (int band = 0; band < split_.bands; ++band)
        *out++ = levels_[label * split_.bands + band] + (noise >> (band % 10 * 6) & 63);
    }
    return make_record(std::move(image), std::move(mask), fmt::format("scene {}", item));
  }

 private:
  GeneratedSplit split_;
  Description description_;
  Survey survey_;
  std::vector<uint8_t> levels_;  // [label, band]
};

}  // namespace

void GeneratorSettings::declare(Schema& schema) {
  declare_generated_data(schema, *this, "images", [&] {
    schema
        .add("data.generated.classes", classes,
             "Number of classes in the generated masks; unset means model.classes, or else 6")
        .within(2, kMostClasses);
    schema
        .add("data.generated.size", size,
             "Height and width of each generated image, in pixels; unset means data.train.crop")
        .within(8, 8192);
    schema.add("data.generated.bands", bands, "Number of bands (channels) of each generated image").within(1, 64);
  });
}

std::unique_ptr<Items> generate_scenes(const GeneratedSplit& split) { return std::make_unique<GeneratedScenes>(split); }

}  // namespace lockstep::segmentation
