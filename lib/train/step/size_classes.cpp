#include "lib/train/step/size_classes.h"

#include <ATen/ATen.h>

#include "lib/core/bytes.h"
#include "lib/core/error.h"

namespace lockstep {
namespace {

void raise_to(std::vector<int64_t>& largest, const std::vector<int64_t>& sizes) {
  largest.resize(std::max(largest.size(), sizes.size()));
  for (size_t i = 0; i < sizes.size(); ++i) largest[i] = std::max(largest[i], sizes[i]);
}

// Some padding is always left, so that padded links can spread over it. Were they all summed into one row, the sum
// could overflow in fp16.
bool fits(int64_t size, int64_t capacity) { return size == 0 || size + size / 32 < capacity; }

int64_t capacity_for(int64_t size) { return size == 0 ? 0 : round_up(size + size / 5 + 1, 8); }

}  // namespace

int64_t SizeClasses::pad(std::vector<Batch>& batches, Communicator& host, int64_t step) {
  const Label label{"agreeing on a size class", step};
  Sizes needed;
  for (const Batch& batch : batches) {
    if (!batch.padder) fail("the family's loss layout sets pads_batches, but a batch has no padder");
    raise_to(needed, batch.padder->sizes(batch));
  }
  const auto smallest = std::ranges::find_if(classes_, [&](const Sizes& capacities) {
    return std::equal(needed.begin(), needed.end(), capacities.begin(), fits);
  });
  const at::Tensor votes = at::zeros({std::ssize(classes_) + 1}, at::kLong);
  votes[smallest - classes_.begin()] = 1;
  host.all_reduce(votes, label).wait();
  const int64_t number = dropped_ + votes.nonzero().max().item<int64_t>();
  if (number == dropped_ + std::ssize(classes_)) add_class(needed, host, label);
  for (Batch& batch : batches) batch.padder->pad(batch, classes_[number - dropped_]);
  return number;
}

void SizeClasses::add_class(const Sizes& needed, Communicator& host, Label label) {
  Sizes capacities;
  for (const Json& of_rank : gather_json(host, needed, label)) raise_to(capacities, of_rank.get<Sizes>());
  std::ranges::transform(capacities, capacities.begin(), capacity_for);
  if (!classes_.empty()) raise_to(capacities, classes_.back());
  classes_.push_back(capacities);
  if (std::ssize(classes_) <= kMost) return;
  classes_.pop_front();
  ++dropped_;
}

}  // namespace lockstep
