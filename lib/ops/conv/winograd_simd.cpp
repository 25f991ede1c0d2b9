#include "lib/ops/conv/winograd_simd.h"

#include <numbers>

#include "lib/core/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/ops/conv/winograd_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "lib/ops/int16/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

template <size_t kLength>
using Line = std::array<Floats, kLength>;

// The polynomials are evaluated at 0, a, -a, b, -b and infinity. With a * b = 1 the matrix entries stay near 1, which
// gives less rounding error than the usual points 1 and 2.
constexpr float kB = std::numbers::sqrt2_v<float>;
constexpr float kA = kB / 2;
// One over the product of a point's distances to the other finite ones.
constexpr float kOverA = -1 / 1.5F;
constexpr float kOverB = 1 / 6.0F;

HWY_INLINE Floats times(float factor, Floats x) { return hn::Mul(hn::Set(Wide(), factor), x); }
/// base + factor * x
HWY_INLINE Floats plus(Floats base, float factor, Floats x) { return hn::MulAdd(hn::Set(Wide(), factor), x, base); }

struct InputTransform {
  static constexpr size_t kFrom = 6;
  static constexpr size_t kTo = 6;
  static HWY_INLINE Line<6> apply(const Line<6>& d) {
    const Floats even_a = plus(d[4], -2, d[2]);
    const Floats odd_a = plus(d[3], -2, d[1]);
    const Floats even_b = plus(d[4], -0.5F, d[2]);
    const Floats odd_b = plus(d[3], -0.5F, d[1]);
    return {plus(hn::Add(d[0], d[4]), -2.5F, d[2]),
            plus(even_a, kA, odd_a),
            plus(even_a, -kA, odd_a),
            plus(even_b, kB, odd_b),
            plus(even_b, -kB, odd_b),
            plus(hn::Add(d[1], d[5]), -2.5F, d[3])};
  }
};

struct OutputTransform {
  static constexpr size_t kFrom = 6;
  static constexpr size_t kTo = 4;
  static HWY_INLINE Line<4> apply(const Line<6>& m) {
    const Floats even_a = hn::Add(m[1], m[2]);
    const Floats odd_a = hn::Sub(m[1], m[2]);
    const Floats even_b = hn::Add(m[3], m[4]);
    const Floats odd_b = hn::Sub(m[3], m[4]);
    return {hn::Add(m[0], hn::Add(even_a, even_b)), plus(times(kA, odd_a), kB, odd_b),
            plus(times(0.5F, even_a), 2, even_b), plus(plus(m[5], kA / 2, odd_a), 2 * kB, odd_b)};
  }
};

struct OutputGradientTransform {
  static constexpr size_t kFrom = 4;
  static constexpr size_t kTo = 6;
  static HWY_INLINE Line<6> apply(const Line<4>& y) {
    const Floats even_a = plus(y[0], 0.5F, y[2]);
    const Floats odd_a = plus(y[1], 0.5F, y[3]);
    const Floats even_b = plus(y[0], 2, y[2]);
    const Floats odd_b = plus(y[1], 2, y[3]);
    return {y[0], plus(even_a, kA, odd_a), plus(even_a, -kA, odd_a), plus(even_b, kB, odd_b), plus(even_b, -kB, odd_b),
            y[3]};
  }
};

struct FilterTransform {
  static constexpr size_t kFrom = 3;
  static constexpr size_t kTo = 6;
  static HWY_INLINE Line<6> apply(const Line<3>& g) {
    const Floats even_a = times(kOverA, plus(g[0], 0.5F, g[2]));
    const Floats even_b = times(kOverB, plus(g[0], 2, g[2]));
    return {g[0],
            plus(even_a, kOverA * kA, g[1]),
            plus(even_a, -kOverA * kA, g[1]),
            plus(even_b, kOverB * kB, g[1]),
            plus(even_b, -kOverB * kB, g[1]),
            g[2]};
  }
};

struct FilterGradientTransform {
  static constexpr size_t kFrom = 6;
  static constexpr size_t kTo = 3;
  static HWY_INLINE Line<3> apply(const Line<6>& u) {
    const Floats even_a = times(kOverA, hn::Add(u[1], u[2]));
    const Floats even_b = times(kOverB, hn::Add(u[3], u[4]));
    return {hn::Add(u[0], hn::Add(even_a, even_b)),
            plus(times(kOverA * kA, hn::Sub(u[1], u[2])), kOverB * kB, hn::Sub(u[3], u[4])),
            plus(plus(u[5], 0.5F, even_a), 2, even_b)};
  }
};

/// Transforms a square along its rows and then its columns. It reads with load(y, x) and writes with store(y, x,
/// value).
template <class Transform, class Load, class Store>
HWY_INLINE void transform_square(const Load& load, const Store& store) {
  std::array<Line<Transform::kTo>, Transform::kFrom> rows;
  unrolled<Transform::kFrom>([&](auto y) HWY_ATTR __attribute__((always_inline)) {
    Line<Transform::kFrom> row;
    unrolled<Transform::kFrom>([&](auto x) HWY_ATTR { row[x] = load(y, x); });
    rows[y] = Transform::apply(row);
  });
  unrolled<Transform::kTo>([&](auto x) HWY_ATTR __attribute__((always_inline)) {
    Line<Transform::kFrom> column;
    unrolled<Transform::kFrom>([&](auto y) HWY_ATTR { column[y] = rows[y][x]; });
    const Line<Transform::kTo> result = Transform::apply(column);
    unrolled<Transform::kTo>([&](auto y) HWY_ATTR { store(y, x, result[y]); });
  });
}

/// One vector of channels of a square of an image. Unless kIsInside, parts of the square may lie outside the image.
template <class T, class Lanes, bool kIsInside>
struct Pixels {
  T* image;
  size_t top;  // -1 wraps around to a huge value, and so counts as outside too.
  size_t left;
  size_t height;
  size_t width;
  size_t channels;
  Lanes lanes;

  HWY_INLINE bool holds(size_t y, size_t x) const { return kIsInside || (top + y < height && left + x < width); }
  HWY_INLINE T* at(size_t y, size_t x) const { return image + ((top + y) * width + left + x) * channels; }
  HWY_INLINE Floats operator()(size_t y, size_t x) const {
    return holds(y, x) ? load(lanes, at(y, x)) : hn::Zero(Wide());
  }
  HWY_INLINE void operator()(size_t y, size_t x, Floats value) const {
    if (holds(y, x)) store(value, lanes, at(y, x));
  }
};

/// One vector of channels of a square whose elements are evenly spaced in memory.
template <ptrdiff_t kSide>
struct Square {
  float* first;
  ptrdiff_t stride;

  HWY_INLINE float* at(size_t y, size_t x) const { return first + static_cast<ptrdiff_t>(y * kSide + x) * stride; }
  HWY_INLINE Floats operator()(size_t y, size_t x) const { return hn::LoadU(Wide(), at(y, x)); }
  HWY_INLINE void operator()(size_t y, size_t x, Floats value) const { hn::StoreU(value, Wide(), at(y, x)); }
};

/// Calls body(pixels, points) for each tile, slice and vector of channels. The pixels are the input of a convolution,
/// or its output.
template <class T, class Body>
HWY_NOINLINE void for_each_tile_of(const TiledImages images, const TileRun tiles, bool are_inputs, const Body& body) {
  const size_t border = are_inputs ? tiles.padding : 0;
  const size_t side = are_inputs ? kWinogradTile + 2 : kWinogradTile;
  const size_t tiled_height = images.height + (are_inputs ? 2 * border - 2 : 0);
  const size_t tiled_width = images.width + (are_inputs ? 2 * border - 2 : 0);
  const size_t height = images.height;
  const size_t width = images.width;
  const size_t channels = images.channels;
  const size_t columns = hwy::RoundUpTo(channels, 16);
  const size_t down = (tiled_height + kWinogradTile - 1) / kWinogradTile;
  const size_t across = (tiled_width + kWinogradTile - 1) / kWinogradTile;
  size_t left = tiles.first % across * kWinogradTile;
  size_t top = tiles.first / across % down * kWinogradTile;
  const size_t depth = images.depth;
  const size_t slice = height * width * channels;
  T* image = reinterpret_cast<T*>(images.values) + tiles.first / (across * down) * depth * slice;
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    const size_t y = top - border;
    const size_t x = left - border;
    const bool is_inside = top >= border && left >= border && y + side <= height && x + side <= width;
    const size_t end = depth - (tile + 1 == tiles.count ? tiles.skipped_last : 0);
    for (size_t z = tile == 0 ? tiles.skipped_first : 0; z < end; ++z) {
      for (size_t c = 0; c < columns; c += kWideLanes) {
        T* const first = image + z * slice + c;
        const Square<6> points{tiles.points + (tile * tiles.rows_each + z) * columns + c,
                               static_cast<ptrdiff_t>(tiles.plane)};
        if (c + kWideLanes > channels) {
          const FirstLanes lanes{channels - HWY_MIN(c, channels)};
          body(Pixels<T, FirstLanes, false>{first, y, x, height, width, channels, lanes}, points);
        } else if (is_inside) {
          body(Pixels<T, AllLanes, true>{first, y, x, height, width, channels}, points);
        } else {
          body(Pixels<T, AllLanes, false>{first, y, x, height, width, channels}, points);
        }
      }
    }
    left += kWinogradTile;
    if (left < tiled_width) continue;
    left = 0;
    top += kWinogradTile;
    if (top < tiled_height) continue;
    top = 0;
    image += depth * slice;
  }
}

template <class Body>
HWY_INLINE void for_each_tile(const TiledImages& images, const TileRun& tiles, bool are_inputs, const Body& body) {
  (images.are_bf16 ? for_each_tile_of<Bf16, Body> : for_each_tile_of<float, Body>)(images, tiles, are_inputs, body);
}

void transform_inputs(const TiledImages& images, const TileRun& tiles) {
  for_each_tile(images, tiles, /*are_inputs=*/true,
                [](auto pixels, Square<6> points) HWY_ATTR { transform_square<InputTransform>(pixels, points); });
}

void transform_outputs(const TiledImages& images, const TileRun& tiles) {
  for_each_tile(images, tiles, /*are_inputs=*/false,
                [](auto pixels, Square<6> points) HWY_ATTR { transform_square<OutputTransform>(points, pixels); });
}

void transform_output_gradients(const TiledImages& images, const TileRun& tiles) {
  for_each_tile(images, tiles, /*are_inputs=*/false, [](auto pixels, Square<6> points) HWY_ATTR {
    transform_square<OutputGradientTransform>(pixels, points);
  });
}

void transform_filters(const FilterRun& filters) {
  for (size_t c = 0; c < filters.channels; c += kWideLanes) {
    transform_square<FilterTransform>(Square<3>{filters.taps + c, filters.tap_stride},
                                      Square<6>{filters.points + c, static_cast<ptrdiff_t>(filters.plane)});
  }
}

void add_transformed_squares(const FilterRun& filters) {
  for (size_t c = 0; c < filters.channels; c += kWideLanes) {
    const Square<6> sums{filters.points + c, static_cast<ptrdiff_t>(filters.plane)};
    transform_square<FilterTransform>(Square<3>{filters.taps + c, filters.tap_stride},
                                      [=](size_t y, size_t x, Floats value)
                                          HWY_ATTR { sums(y, x, hn::MulAdd(value, value, sums(y, x))); });
  }
}

void transform_filters_to_words(const FilterRun& filters, ptrdiff_t gap, const float* factors) {
  for (size_t c = 0; c < filters.channels; c += kWideLanes) {
    std::array<Line<6>, 6> first;
    transform_square<FilterTransform>(Square<3>{filters.taps + c, filters.tap_stride},
                                      [&](size_t y, size_t x, Floats value) HWY_ATTR { first[y][x] = value; });
    const Square<6> words{filters.points + c, static_cast<ptrdiff_t>(filters.plane)};
    const size_t channels = filters.channels;
    transform_square<FilterTransform>(
        Square<3>{filters.taps + gap + c, filters.tap_stride}, [&](size_t y, size_t x, Floats second) HWY_ATTR {
          words(y, x, round_to_words(first[y][x], second, load(AllLanes(), factors + (y * 6 + x) * channels + c)));
        });
  }
}

void transform_filter_gradients(const FilterRun& filters) {
  for (size_t c = 0; c < filters.channels; c += kWideLanes) {
    transform_square<FilterGradientTransform>(Square<6>{filters.points + c, static_cast<ptrdiff_t>(filters.plane)},
                                              Square<3>{filters.taps + c, filters.tap_stride});
  }
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::simd {

HWY_EXPORT(transform_inputs);
HWY_EXPORT(transform_outputs);
HWY_EXPORT(transform_output_gradients);
HWY_EXPORT(transform_filters);
HWY_EXPORT(add_transformed_squares);
HWY_EXPORT(transform_filters_to_words);
HWY_EXPORT(transform_filter_gradients);

void transform_inputs(const TiledImages& images, const TileRun& tiles) {
  HWY_DYNAMIC_DISPATCH(transform_inputs)(images, tiles);
}
void transform_outputs(const TiledImages& images, const TileRun& tiles) {
  HWY_DYNAMIC_DISPATCH(transform_outputs)(images, tiles);
}
void transform_output_gradients(const TiledImages& images, const TileRun& tiles) {
  HWY_DYNAMIC_DISPATCH(transform_output_gradients)(images, tiles);
}
void transform_filters(const FilterRun& filters) { HWY_DYNAMIC_DISPATCH(transform_filters)(filters); }
void add_transformed_squares(const FilterRun& filters) { HWY_DYNAMIC_DISPATCH(add_transformed_squares)(filters); }
void transform_filters_to_words(const FilterRun& filters, ptrdiff_t gap, const float* factors) {
  HWY_DYNAMIC_DISPATCH(transform_filters_to_words)(filters, gap, factors);
}
void transform_filter_gradients(const FilterRun& filters) { HWY_DYNAMIC_DISPATCH(transform_filter_gradients)(filters); }

}  // namespace lockstep::simd
#endif
