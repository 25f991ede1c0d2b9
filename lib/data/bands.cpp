#include "lib/data/bands.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/notices.h"
#include "lib/core/text.h"
#include "lib/data/array_values.h"

namespace lockstep {
namespace {

// A survey adds integers, so that its result does not depend on the order. A real number is therefore split into digits
// of a fixed-point number, which is long enough for sums of the squares of any float32 values.
constexpr int kDigitBits = 24;
constexpr int kLowestExponent = -312;
constexpr int64_t kDigits = 28;
constexpr int64_t kCountsOfABand = 1 + 2 * kDigits;  // The number of values, their sum, and the sum of their squares.

double unit_of(int64_t digit) { return std::ldexp(1.0, kLowestExponent + static_cast<int>(digit) * kDigitBits); }

void split_into_digits(double value, std::span<int64_t> digits) {
  for (int64_t digit = kDigits - 1; digit >= 0; --digit) {
    digits[digit] = static_cast<int64_t>(value / unit_of(digit));
    value -= static_cast<double>(digits[digit]) * unit_of(digit);
  }
}

double join_digits(std::span<const int64_t> digits) {
  double value = 0;
  for (int64_t digit = 0; digit < kDigits; ++digit) value += static_cast<double>(digits[digit]) * unit_of(digit);
  return value;
}

void count_bands(const Array& pixels, const Depth& depth, std::span<int64_t> counts) {
  const size_t bands = pixels.shape.at(2);
  std::vector<double> sums(bands);
  std::vector<double> squares(bands);
  const double nodata = depth.nodata.value_or(NAN);
  visit_values(pixels, [&](auto values) {
    for (size_t pixel = 0; pixel < values.size(); pixel += bands) {
      for (size_t band = 0; band < bands; ++band) {
        const auto value = static_cast<double>(values[pixel + band]);
        if (std::isnan(value) || value == nodata) continue;
        ++counts[band * kCountsOfABand];
        sums[band] += value;
        squares[band] += value * value;  // The product is exact, so fusing it with the sum changes nothing.
      }
    }
  });
  for (size_t band = 0; band < bands; ++band) {
    split_into_digits(sums[band], counts.subspan(band * kCountsOfABand + 1, kDigits));
    split_into_digits(squares[band], counts.subspan(band * kCountsOfABand + 1 + kDigits, kDigits));
  }
}

/// Rounds to eight digits, so that the content hash does not depend on how a compiler rounds the last bit.
double rounded(double value) { return parse_real(fmt::format("{:.7e}", value)).value_or(0); }

Json conclude_bands(std::span<const int64_t> totals) {
  Json statistics;
  for (; !totals.empty(); totals = totals.subspan(kCountsOfABand)) {
    const auto count = static_cast<double>(std::max<int64_t>(totals[0], 1));
    const double mean = join_digits(totals.subspan(1)) / count;
    statistics["band_mean"].push_back(rounded(mean));
    statistics["band_std"].push_back(
        rounded(std::sqrt(std::max(0.0, join_digits(totals.subspan(1 + kDigits)) / count - mean * mean))));
  }
  return statistics;
}

Image as_rgb(const at::Tensor& levels) {
  Image image({static_cast<int>(levels.size(1)), static_cast<int>(levels.size(0))}, 3);
  at::from_blob(image.pixels.data(), {levels.size(0), levels.size(1), 3}, at::kByte)
      .copy_(levels.slice(2, 0, levels.size(2) >= 3 ? 3 : 1));
  return image;
}

}  // namespace

Survey band_survey(int64_t bands, const Depth& depth) {
  return {bands * kCountsOfABand,
          [depth](const Record& record, std::span<int64_t> counts) { count_bands(record[0], depth, counts); },
          conclude_bands};
}

void fit_to_full_depth(std::vector<double>& mean, std::vector<double>& deviation,
                       const std::vector<double>& measured_deviation, const Depth& depth, double eight_bit_white) {
  const double given = std::ranges::max(deviation);
  const double measured = std::ranges::max(measured_deviation);
  const auto misfit = [&](double factor) { return std::abs(std::log2(factor * given / measured)); };
  constexpr double kMostMisfit = 4;  // A factor of 16.
  if (measured == 0) return;
  if (const double factor = depth.white.value_or(eight_bit_white) / eight_bit_white;
      misfit(factor) < misfit(1) && misfit(1) > kMostMisfit) {
    note_warning("scale of data.std", "data.mean and data.std",
                 fmt::format("they suit 8-bit images, but the data has its full depth, so they are multiplied by "
                             "{:.6g}; unset both to use the data's own statistics",
                             factor));
    for (double& value : mean) value *= factor;
    for (double& value : deviation) value *= factor;
  } else if (misfit(1) > kMostMisfit) {
    note_warning("scale of data.std", "data.std",
                 fmt::format("it is {::.4g}, but the training images, which are packed at their full depth, have "
                             "{::.4g}; unset data.mean and data.std to use the data's own statistics",
                             deviation, measured_deviation));
  }
}

at::Tensor values_of_pixels(const Array& pixels, const Depth& depth) {
  at::Tensor values = at::empty(pixels.shape, at::kFloat);
  const auto nodata = static_cast<float>(depth.nodata.value_or(NAN));
  visit_values(pixels, [&](auto stored) {
    std::ranges::transform(stored, values.data_ptr<float>(), [nodata](auto value) {
      return static_cast<float>(value) == nodata ? NAN : static_cast<float>(value);
    });
  });
  return values;
}

at::Tensor standardise(const at::Tensor& values, const std::vector<double>& mean,
                       const std::vector<double>& deviation) {
  return values.sub(at::tensor(mean).to(at::kFloat)).div_(at::tensor(deviation).to(at::kFloat)).nan_to_num_(0);
}

Image draw_standardised(const at::Tensor& values) {
  constexpr double kLevelsOfADeviation = 50;
  return as_rgb(values.mul(kLevelsOfADeviation).add_(128).clamp_(0, 255));
}

Image draw_pixels(const Array& pixels, const Description& description) {
  const Depth depth = Depth::of(description);
  if (!depth.is_full()) return as_rgb(values_of_pixels(pixels, {}));
  return draw_standardised(standardise(values_of_pixels(pixels, depth), description.attributes.at("band_mean"),
                                       description.attributes.at("band_std")));
}

}  // namespace lockstep
