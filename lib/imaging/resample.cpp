#include "lib/imaging/resample.h"

#include <algorithm>
#include <cmath>

#include "lib/imaging/resample_simd.h"

namespace lockstep {
namespace {

struct Range {
  int begin;
  int end;
};

/// One direction of a View, in the pixels of a source shrunk by `shrink`.
class Axis {
 public:
  Axis(int region_start, int region_length, int resized, int window_start, int window_length, int shrink)
      : start_(static_cast<double>(region_start) / shrink),
        scale_(static_cast<double>(region_length) / shrink / resized),
        radius_(std::max(1.0, scale_)),
        limits_{region_start / shrink, static_cast<int>(divide_up(region_start + region_length, shrink))},
        resized_(resized),
        window_{window_start, window_start + window_length} {}

  static Axis across(const View& view, int shrink) {
    return {view.region.x, view.region.width, view.resized.width, view.window.x, view.window.width, shrink};
  }
  static Axis down(const View& view, int shrink) {
    return {view.region.y, view.region.height, view.resized.height, view.window.y, view.window.height, shrink};
  }

  Range window() const { return window_; }

  /// The source pixels under the triangle filter of one output pixel; none if that pixel is outside the image.
  Range taps(int pixel) const {
    if (pixel < 0 || pixel >= resized_) return {0, 0};
    return {std::max(limits_.begin, static_cast<int>(std::floor(centre(pixel) - radius_ + 0.5))),
            std::min(limits_.end, static_cast<int>(std::ceil(centre(pixel) + radius_ - 0.5)))};
  }

  Range all_taps() const {
    return {taps(std::clamp(window_.begin, 0, resized_ - 1)).begin,
            taps(std::clamp(window_.end - 1, 0, resized_ - 1)).end};
  }

  int max_taps() const { return static_cast<int>(std::ceil(2 * radius_)) + 1; }

  /// Writes one weight for each of taps(pixel). The weights sum to 1.
  template <class Real>
  void write_weights(int pixel, Real* weights) const {
    const auto [begin, end] = taps(pixel);
    const auto height = [&](int source) { return std::max(0.0, radius_ - std::abs(source + 0.5 - centre(pixel))); };
    double sum = 0;
    for (int source = begin; source < end; ++source) sum += height(source);
    for (int source = begin; source < end; ++source) weights[source - begin] = static_cast<Real>(height(source) / sum);
  }

 private:
  double centre(int pixel) const { return start_ + (pixel + 0.5) * scale_; }

  double start_;
  double scale_;
  double radius_;
  Range limits_;
  int resized_;
  Range window_;
};

/// A horizontal filter with the same number of taps for every output pixel, so that the inner loop has a fixed length.
struct RowFilter {
  int taps = 0;
  std::vector<int> first;  // Counted from all_taps().begin.
  std::vector<float> weights;

  RowFilter(const Axis& axis, bool mirrored) {
    const auto [begin, end] = axis.window();
    for (int x = begin; x < end; ++x) taps = std::max(taps, axis.taps(x).end - axis.taps(x).begin);
    first.resize(end - begin);
    weights.resize(first.size() * taps);
    const int origin = axis.all_taps().begin;
    for (int x = begin; x < end; ++x) {
      const size_t out = mirrored ? end - 1 - x : x - begin;
      first[out] = std::max(0, axis.taps(x).begin - origin);
      axis.write_weights(x, weights.data() + out * taps);
    }
  }
};

/// Output line i of the window is a blend of lines of `from`, each of `length` bytes; the first of those is line
/// `origin`.
void blend_lines(const Axis& axis, const uint8_t* from, size_t stride, int origin, size_t length, uint8_t* to) {
  constexpr int kFractionBits = 22;
  std::vector<double> weights(axis.max_taps());
  std::vector<int32_t> sums(length);
  for (int line = axis.window().begin; line < axis.window().end; ++line, to += length) {
    const Range taps = axis.taps(line);
    axis.write_weights(line, weights.data());
    std::ranges::fill(sums, 1 << (kFractionBits - 1));
    for (int tap = taps.begin; tap < taps.end; ++tap) {
      const auto weight = static_cast<int32_t>(std::lround(weights[tap - taps.begin] * (1 << kFractionBits)));
      const uint8_t* const source = from + (tap - origin) * stride;
      for (size_t i = 0; i < length; ++i) sums[i] += weight * source[i];
    }
    for (size_t i = 0; i < length; ++i) to[i] = static_cast<uint8_t>(std::min(sums[i] >> kFractionBits, 255));
  }
}

Image transposed(const Image& image, const Box& part, bool reverses_rows) {
  Image out({part.height, part.width}, image.channels);
  for (int y = 0; y < part.height; ++y) {
    const uint8_t* from =
        image.row(part.y + (reverses_rows ? part.height - 1 - y : y)) + int64_t{part.x} * image.channels;
    for (int x = 0; x < part.width; ++x) {
      for (int c = 0; c < image.channels; ++c) out.row(x)[y * image.channels + c] = *from++;
    }
  }
  return out;
}

}  // namespace

// Filters horizontally first, as Pillow does, and on the transposed image, so that both passes read contiguous memory.
Image resample_exactly(const ImagePart& source, const View& view) {
  const Axis across = Axis::across(view, source.shrink);
  const Axis down = Axis::down(view, source.shrink);
  const Range columns = across.all_taps();
  const Range rows = down.all_taps();
  const Image turned = transposed(
      source.image,
      {columns.begin - source.x, rows.begin - source.y, columns.end - columns.begin, rows.end - rows.begin}, false);
  Image narrow({turned.size.width, view.window.width}, turned.channels);
  blend_lines(across, turned.row(0), turned.row_bytes(), columns.begin, turned.row_bytes(), narrow.row(0));
  const Image upright = transposed(narrow, {0, 0, narrow.size.width, narrow.size.height}, view.mirrored);
  Image out({view.window.width, view.window.height}, turned.channels);
  blend_lines(down, upright.row(0), upright.row_bytes(), rows.begin, upright.row_bytes(), out.row(0));
  return out;
}

Box needed_box(const View& view, int shrink) {
  // Shrinking widens the filter's reach by less than two shrunk pixels.
  const int margin = shrink > 1 ? 2 * shrink : 0;
  const auto widen = [&](Range taps, int start, int length) {
    return Range{std::max(start, taps.begin - margin), std::min(start + length, taps.end + margin)};
  };
  const Range columns = widen(Axis::across(view, 1).all_taps(), view.region.x, view.region.width);
  const Range rows = widen(Axis::down(view, 1).all_taps(), view.region.y, view.region.height);
  return {columns.begin, rows.begin, columns.end - columns.begin, rows.end - rows.begin};
}

// Filters vertically first: that pass reads contiguous vectors, and leaves fewer rows for the slower horizontal pass.
Image resample(const ImagePart& source, const View& view) {
  const size_t channels = source.image.channels;
  const Axis across = Axis::across(view, source.shrink);
  const Axis down = Axis::down(view, source.shrink);
  const RowFilter filter(across, view.mirrored);
  const Range columns = across.all_taps();
  const size_t row_values = (columns.end - columns.begin) * channels;

  Image out({view.window.width, view.window.height}, source.image.channels);
  std::vector<float> row(row_values + filter.taps * channels + 1);  // Zero-padded for the taps of weight zero.
  std::vector<float> scratch(out.row_bytes() + 1);
  std::vector<float> weights(down.max_taps());
  for (int y = 0; y < out.size.height; ++y) {
    const Range rows = down.taps(view.window.y + y);
    if (rows.begin == rows.end) continue;
    down.write_weights(view.window.y + y, weights.data());
    const uint8_t* corner = source.image.row(rows.begin - source.y) + (columns.begin - source.x) * channels;
    simd::blend_rows(corner, source.image.row_bytes(), weights.data(), rows.end - rows.begin, row_values, row.data());
    simd::blend_pixels(row.data(), out.channels, filter.first.data(), filter.weights.data(), filter.taps,
                       out.size.width, scratch.data(), out.row(y));
  }
  return out;
}

}  // namespace lockstep
