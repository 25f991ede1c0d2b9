#pragma once

// The GPU kernels of batch norm and instance norm. Each pass is two kernels: one sums over the rows, and one writes the
// result. Activations are [parts, rows, channels] and aligned to kWideBytes. Batch norm has one part, and instance norm
// has one for each sample. The order of all sums depends only on the shape, so the results repeat bit for bit.

#include <algorithm>

#include "lib/ops/gpu/number_type.h"

namespace lockstep::kernels {

/// How a norm is divided among threads. A block handles one tile of channels in one chunk of a part's rows.
struct NormGrid {
  static constexpr int kThreads = 256;
  /// Rows are divided into chunks until there are this many blocks, which fill an H100 twice. The number is the same on
  /// all GPUs, so that they all add in the same order.
  static constexpr int64_t kMostBlocks = 528;
  static constexpr int kWidestTile = 64;
  static constexpr int kRowsAtOnce = 4;  ///< The rows that a thread loads before it uses any, to hide their latency.

  NormGrid(NumberType type, int parts, int64_t rows, int channels)
      : type(type),
        parts(parts),
        rows(rows),
        channels(channels),
        packs(channels / channels_per_thread(type, channels)) {
    const int widest = std::min(32, kWidestTile / channels_per_thread(type, channels));
    while (lanes < std::min(packs, widest)) lanes *= 2;
    tiles = static_cast<int>(pieces_of(packs, lanes));
    const int64_t most_chunks = std::max<int64_t>(kMostBlocks / all_tiles(), 1);
    chunks = static_cast<int>(std::min(pieces_of(rows, kThreads / lanes * kRowsAtOnce), most_chunks));
  }

  int64_t all_tiles() const { return int64_t{parts} * tiles; }
  int64_t partial_sums() const { return all_tiles() * chunks * 2 * lanes * (channels / packs); }
  int64_t mask_bytes() const { return all_tiles() * rows * lanes; }

  NumberType type;
  int parts;
  int64_t rows;
  int channels;
  int packs;      ///< The number of threads that one whole row takes.
  int lanes = 1;  ///< The number of threads that one row of a tile takes.
  int tiles;
  int chunks;
};

/// The memory in which the blocks of one tile combine their sums.
struct NormScratch {
  float* partial_sums;
  unsigned* counters;  ///< kMostBlocks of them. They must be zero before a launch, which leaves them zero.
};

struct GpuNormSums {
  NormGrid grid;
  NormScratch scratch;
  const void* input;
  bool contributes;  ///< If false, all results are zero.
  double* sums;      ///< [parts, 2, channels]: the sums of the values and of their squares; and then the row count.
};

/// activation((input - mean) / deviation * weight + bias + residual)
struct GpuNormalise {
  NormGrid grid;
  const void* input;
  const void* residual;  ///< May be null.
  const float* weight;
  const float* bias;
  /// From GpuNormSums. If it is null, `mean` and `variance`, each [channels], are used, and `moments` is not written.
  const double* sums;
  const float* mean;
  const float* variance;
  double epsilon;
  float slope;  ///< The activation's slope below zero.
  void* output;
  uint8_t* mask;   ///< One bit for each value, which is set if the output is above zero. May be null.
  float* moments;  ///< [parts, 3, channels]: the mean, the unbiased variance and the inverse deviation.
};

/// What both kernels of the backward pass read.
struct NormBackward {
  NormGrid grid;
  const void* input;
  const float* moments;
  const void* gradient;
  const uint8_t* mask;  ///< Null if there is no activation, or if `gradient` has already passed through it.
  float slope;
};

struct GpuNormGradientSums {
  NormBackward of;
  NormScratch scratch;
  const void* second_gradient;  ///< It is added to the gradient. May be null.
  void* passed;                 ///< Gets the gradient before the activation. May be null.
  float* totals;                ///< [parts, 2, channels]: the gradients of the weight and of the bias.
};

struct GpuNormInputGradient {
  NormBackward of;
  const float* weight;
  const float* totals;
  const double* rows;  ///< The number of rows that the totals cover. If it is null, the totals count as zero.
  void* result;
};

const char* launch(const GpuNormSums& problem, void* stream);
const char* launch(const GpuNormalise& problem, void* stream);
const char* launch(const GpuNormGradientSums& problem, void* stream);
const char* launch(const GpuNormInputGradient& problem, void* stream);

}  // namespace lockstep::kernels
