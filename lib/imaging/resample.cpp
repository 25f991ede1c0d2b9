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

  /// The source pixels under the triangle of one resized pixel; none outside the picture.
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

  /// One for each of taps(pixel); they sum to 1.
  void write_weights(int pixel, float* weights) const {
    const auto [begin, end] = taps(pixel);
    const auto height = [&](int source) { return std::max(0.0, radius_ - std::abs(source + 0.5 - centre(pixel))); };
    double sum = 0;
    for (int source = begin; source < end; ++source) sum += height(source);
    for (int source = begin; source < end; ++source) weights[source - begin] = static_cast<float>(height(source) / sum);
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

/// The same number of taps for each output pixel, so that the inner loop has no surprises.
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

}  // namespace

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

// Down first: that pass runs along memory in whole vectors, and leaves fewer rows for the slower one across.
Image resample(const ImagePart& source, const View& view) {
  const size_t channels = source.image.channels;
  const Axis across = Axis::across(view, source.shrink);
  const Axis down = Axis::down(view, source.shrink);
  const RowFilter filter(across, view.mirrored);
  const Range columns = across.all_taps();
  const size_t row_values = (columns.end - columns.begin) * channels;

  Image out({view.window.width, view.window.height}, source.image.channels);
  std::vector<float> row(row_values + filter.taps * channels + 1);  // Zeros under the taps of weight zero.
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
