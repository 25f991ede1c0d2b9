#include "data_hdf5/sample_order.h"

#include <algorithm>

#include "lib/core/bytes.h"

namespace lockstep {
namespace {

enum class Use { window, blocks, rotation, replacement, sample };

}  // namespace

int64_t SampleOrder::shuffled(int64_t epoch, int64_t position) const {
  // Windows of equal size, so that the last is not left with a few blocks.
  const int64_t blocks = divide_up(samples_, kBlockSamples);
  const int64_t window_samples = divide_up(blocks, divide_up(blocks, kWindowBlocks)) * kBlockSamples;
  const int64_t window_start = position / window_samples * window_samples;
  const Permutation in_window(std::min(window_samples, samples_ - window_start),
                              make_key(seed_, Use::window, epoch, window_start));
  int64_t place = window_start + in_window(position - window_start);

  const int64_t whole_blocks = samples_ / kBlockSamples;
  if (const int64_t block = place / kBlockSamples; block < whole_blocks) {
    const Permutation of_blocks(whole_blocks, make_key(seed_, Use::blocks, epoch));
    place = of_blocks(block) * kBlockSamples + place % kBlockSamples;
  }
  // Moves the blocks' borders each epoch, and with them the short block that always comes last.
  return (place + Random(make_key(seed_, Use::rotation, epoch)).below(samples_)) % samples_;
}

int64_t SampleOrder::with_replacement(int64_t epoch, int64_t position) const {
  return Random(make_key(seed_, Use::replacement, epoch, position)).below(samples_);
}

Key SampleOrder::key(int64_t epoch, int64_t position) const { return make_key(seed_, Use::sample, epoch, position); }

}  // namespace lockstep
