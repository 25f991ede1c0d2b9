#include "lib/families/classification/import/generated.h"

#include <cmath>
#include <cstring>
#include <numbers>

#include "lib/core/error.h"
#include "lib/families/classification/records.h"
#include "lib/family/generated_data.h"

namespace lockstep::classification {
namespace {

class GeneratedImages : public Items {
 public:
  explicit GeneratedImages(const GeneratedSplit& split)
      : split_(split), description_(describe_pixels(split.channels, {split.classes})) {}

  const Description& description() const override { return description_; }
  int64_t size() const override { return split_.samples; }
  int64_t typical_bytes() const override { return split_.side * split_.side * split_.channels; }
  uint64_t stamp(int64_t item) const override { return make_key(split_.key, split_.side, item); }

  Record convert(int64_t item) const override {
    constexpr int64_t kFrequencies = 4;
    Random random(make_key(split_.key, item));
    const int64_t label = random.below(split_.classes);
    const std::vector<float> across = wave(1 + label % kFrequencies, random);
    const std::vector<float> down = wave(1 + label / kFrequencies % kFrequencies, random);

    // Each row is noise, plus the plaid, plus the tint; together they stay within 0 to 255.
    const int64_t row_values = split_.side * split_.channels;
    std::vector<float> plaid(row_values);
    std::vector<float> tint(row_values);
    for (int64_t i = 0; i < row_values; ++i) {
      plaid[i] = 60 * across[i / split_.channels];
      tint[i] = static_cast<float>(Random(make_key(label, i % split_.channels)).uniform(70, 120));
    }
    Array image = Array::zeros(DType::uint8, {split_.side, split_.side, split_.channels});
    for (size_t at = 0; at < image.bytes.size(); at += sizeof(uint64_t)) {
      const uint64_t noise = random.bits() & 0x3f3f3f3f3f3f3f3f;
      std::memcpy(&image.bytes[at], &noise, std::min(sizeof noise, image.bytes.size() - at));
    }
    for (int64_t y = 0; y < split_.side; ++y) {
      uint8_t* const row = &image.bytes[y * row_values];
      for (int64_t i = 0; i < row_values; ++i) row[i] += static_cast<uint8_t>(tint[i] + down[y] * plaid[i]);
    }
    return {std::move(image), Array::of_integer(label)};
  }

 private:
  std::vector<float> wave(int64_t cycles, Random& random) const {
    const double phase = random.uniform();
    std::vector<float> values(split_.side);
    for (int64_t i = 0; i < split_.side; ++i) {
      const double turns = static_cast<double>(cycles * i) / static_cast<double>(split_.side) + phase;
      values[i] = static_cast<float>(std::sin(2 * std::numbers::pi * turns));
    }
    return values;
  }

  GeneratedSplit split_;
  Description description_;
};

}  // namespace

void GeneratorSettings::declare(Schema& schema) {
  declare_generated_data(schema, *this, "images", [&] {
    schema
        .add("data.generated.classes", classes,
             "Number of classes of the generated images; unset means model.classes, or else 10")
        .within(1, kMostClasses);
    schema
        .add("data.generated.size", size,
             "Height and width of each generated image, in pixels; unset means the training crop's size, or else 32")
        .within(1, 4096);
    schema
        .add("data.generated.channels", channels,
             "Channels of each generated image, 1 or 3; unset means model.channels, or else 3")
        .within(1, 3);
  });
}

std::unique_ptr<Items> generate_images(const GeneratedSplit& split) {
  if (split.channels == 2) bad_input("data.generated.channels is 2, but must be 1 or 3");
  return std::make_unique<GeneratedImages>(split);
}

}  // namespace lockstep::classification
