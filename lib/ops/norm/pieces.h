#pragma once

#include <ATen/core/Tensor.h>

#include <numeric>
#include <vector>

#include "lib/core/aligned.h"
#include "lib/ops/support/parallel.h"

namespace lockstep::ops {

/// Divides an activation tensor into pieces of whole periods (see batch_norm_simd.h), and distributes them over the
/// threads. The tensor consists of equal `parts` that are normalised separately, and no piece spans two of them.
class Pieces {
 public:
  struct Piece {
    int64_t part;
    int64_t start;
    int64_t count;
  };

  Pieces(const at::Tensor& values, int64_t parts)
      : channels_(values.size(1)), parts_(parts), count_(values.numel() / parts), period_(channels_) {
    constexpr int64_t kShortestPeriod = 256;
    constexpr int64_t kWorthAThread = 1 << 13;
    if (period_ < kShortestPeriod) period_ = round_up(kShortestPeriod, std::lcm<int64_t>(channels_, 16));
    threads_ = threads_for(values.numel(), kWorthAThread);
    const int64_t periods = divide_up(count_, period_);
    pieces_each_ = divide_up(periods, kMostPeriods);
    // Several threads get equally many pieces of equal length.
    if (threads_ > 1) pieces_each_ = std::min(periods, round_up(pieces_each_, threads_ / std::gcd(threads_, parts)));
  }

  int64_t channels() const { return channels_; }
  int64_t parts() const { return parts_; }
  int64_t first_of(int64_t part) const { return part * count_; }
  size_t period() const { return period_; }
  double rows() const { return static_cast<double>(count_) / static_cast<double>(channels_); }

  /// Repeats of_channel(part, channel) to the length of one period, as the kernels expect. Returns [parts, period].
  template <class OfChannel>
  AlignedFloats repeat(const OfChannel& of_channel) const {
    AlignedFloats all(parts_ * period_);
    for (int64_t part = 0; part < parts_; ++part) {
      float* const values = &all[part * period_];
      for (int64_t c = 0; c < channels_; ++c) values[c] = static_cast<float>(of_channel(part, c));
      for (int64_t j = channels_; j < period_; j += channels_) std::copy_n(values, channels_, values + j);
    }
    return all;
  }

  /// Calls body(piece).
  template <class Body>
  void for_each(const Body& body) const {
    for_each_in_parallel(parts_ * pieces_each_, threads_, [&](int64_t index) { body(piece(index)); });
  }

  /// Calls body(piece, first, second), which adds to two arrays of one period. Returns their totals by channel,
  /// [parts, 2, C], added in a fixed order.
  template <class Body>
  std::vector<double> sum(const Body& body) const {
    const int64_t size = parts_ * 2 * channels_;
    std::vector<std::vector<double>> of_shares(std::min(threads_, parts_ * pieces_each_));
    for_each_share(parts_ * pieces_each_, threads_, [&](int64_t share, int64_t begin, int64_t end) {
      AlignedFloats partial((end - begin) * 2 * period_);
      // Go backwards: the previous operation left the end in the cache, and the next pass begins at the start.
      for (int64_t index = end; index-- > begin;) {
        float* const first = &partial[(index - begin) * 2 * period_];
        body(piece(index), first, first + period_);
      }
      std::vector<double>& totals = of_shares[share];
      totals.resize(size);
      for (int64_t line = 0; line < 2 * (end - begin); ++line) {
        double* const total = &totals[((begin + line / 2) / pieces_each_ * 2 + line % 2) * channels_];
        for (int64_t j = 0; j < period_; j += channels_) {
          for (int64_t c = 0; c < channels_; ++c) total[c] += partial[line * period_ + j + c];
        }
      }
    });
    constexpr int64_t kSumsWorthAThread = 1 << 13;
    const int64_t shares = std::ssize(of_shares);
    for_each_share(size, threads_for(size * (shares - 1), kSumsWorthAThread),
                   [&](int64_t /*share*/, int64_t begin, int64_t end) {
                     for (int64_t share = 1; share < shares; ++share) {
                       for (int64_t i = begin; i < end; ++i) of_shares[0][i] += of_shares[share][i];
                     }
                   });
    return std::move(of_shares[0]);
  }

 private:
  static constexpr int64_t kMostPeriods = 128;  // Bounds the rounding of a piece's float sums.

  Piece piece(int64_t index) const {
    const int64_t periods = divide_up(count_, period_);
    const auto boundary = [&](int64_t i) {
      return std::min(count_, (threads_ > 1 ? i * periods / pieces_each_ : i * kMostPeriods) * period_);
    };
    const int64_t start = boundary(index % pieces_each_);
    return {index / pieces_each_, first_of(index / pieces_each_) + start, boundary(index % pieces_each_ + 1) - start};
  }

  int64_t channels_;
  int64_t parts_;
  int64_t count_;  // The number of values in each part.
  int64_t period_;
  int64_t threads_ = 1;
  int64_t pieces_each_ = 1;
};

}  // namespace lockstep::ops
