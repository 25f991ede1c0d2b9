#include "lib/train/step/tree_sum.h"

#include <ATen/ATen.h>

#include <bit>
#include <ranges>

namespace lockstep {
namespace {

bool has(Span span, int64_t number) { return span.begin <= number && number < span.end; }

std::array<Span, 2> halves_of(Span ranks) {
  const int64_t middle = ranks.begin + (ranks.size() + 1) / 2;
  return {Span{ranks.begin, middle}, Span{middle, ranks.end}};
}

// A group's slices go to its two halves in turn, so that a rank's slice lies within its slice of the round before, or
// nearly so if the halves differ in size.
int64_t slot_of(int rank, Span group) {
  if (group.size() == 1) return 0;
  const auto [left, right] = halves_of(group);
  return has(left, rank) ? 2 * slot_of(rank, left) : 2 * slot_of(rank, right) + 1;
}

int rank_in(int64_t slot, Span group) {
  return group.size() == 1 ? static_cast<int>(group.begin) : rank_in(slot / 2, halves_of(group).at(slot % 2));
}

Span slice_at(int64_t slot, Span group, int64_t elements) {
  return {elements * slot / group.size(), elements * (slot + 1) / group.size()};
}

Span slice_of(int rank, Span group, int64_t elements) { return slice_at(slot_of(rank, group), group, elements); }

struct Overlap {
  int rank;
  Span elements;
};

/// The parts of the slices of the group `other` that lie within the slice of `rank` in the group `own`.
std::vector<Overlap> overlaps(int rank, Span own, Span other, int64_t elements) {
  const int64_t slot = slot_of(rank, own);
  const Span mine = slice_at(slot, own, elements);
  std::vector<Overlap> found;
  for (int64_t theirs = slot * other.size() / own.size(); theirs * own.size() < (slot + 1) * other.size(); ++theirs) {
    const Span slice = slice_at(theirs, other, elements);
    const Span common{std::max(mine.begin, slice.begin), std::min(mine.end, slice.end)};
    if (common.size() > 0) found.push_back({rank_in(theirs, other), common});
  }
  return found;
}

/// `values` begins at the element `first`.
at::Tensor part_of(const at::Tensor& values, int64_t first, Span elements) {
  return values.narrow(0, elements.begin - first, elements.size());
}

}  // namespace

TreeSum::TreeSum(int64_t leaves, Communicator& comm)
    : leaves_(leaves), comm_(comm), rounds_(std::bit_width(static_cast<unsigned>(comm.size() - 1))) {
  const auto leaves_of = [&](int64_t rank) { return share_of(leaves, static_cast<int>(rank), comm.size()); };
  Span group{0, comm.size()};
  for (auto round = rounds_.rbegin(); group.size() > 1; ++round) {
    round->ranks = group;
    for (const Span half : halves_of(round->ranks)) {
      round->halves.push_back(
          {half, Subtrees::over({leaves_of(half.begin).begin, leaves_of(half.end - 1).end}, leaves).spans});
      if (has(half, comm.rank())) group = half;
    }
  }
}

void TreeSum::launch(const at::Tensor& bucket, std::vector<at::Tensor> subtrees, Label label) {
  if (rounds_.empty()) return;
  scatter(launched_.emplace_back(Bucket{bucket, label, std::move(subtrees)}), rounds_.front());
}

void TreeSum::finish() {
  std::vector<Bucket> buckets = std::exchange(launched_, {});
  for (size_t round = 0; round < rounds_.size(); ++round) {
    for (Bucket& bucket : buckets) {
      bucket.pending.wait();
      join(bucket, rounds_[round]);
      if (round + 1 < rounds_.size()) scatter(bucket, rounds_[round + 1]);
    }
  }
  for (Bucket& bucket : buckets) {
    part_of(bucket.values, 0, slice_of(comm_.rank(), {0, comm_.size()}, bucket.values.numel()))
        .copy_(bucket.slices.at(0));
    bucket.pending = {};
  }
  for (const Round& round : std::views::reverse(rounds_)) {
    for (Bucket& bucket : buckets) {
      bucket.pending.wait();
      hand_round(bucket, round);
    }
  }
  for (const Bucket& bucket : buckets) bucket.pending.wait();
}

void TreeSum::scatter(Bucket& bucket, const Round& round) {
  const int rank = comm_.rank();
  const int64_t elements = bucket.values.numel();
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  if (!round.halves.empty()) bucket.in_flight = std::exchange(bucket.slices, {});
  for (const auto& [half, subtrees] : round.halves) {
    const Span wanted = slice_of(rank, round.ranks, elements);
    const std::vector<Overlap> sources = overlaps(rank, round.ranks, half, elements);
    const int64_t first_held = has(half, rank) ? slice_of(rank, half, elements).begin : 0;
    for (size_t i = 0; i < subtrees.size(); ++i) {
      const auto held = [&](Span part) { return part_of(bucket.in_flight.at(i), first_held, part); };
      for (const auto& [peer, part] :
           has(half, rank) ? overlaps(rank, half, round.ranks, elements) : std::vector<Overlap>()) {
        if (peer != rank) sends.push_back({peer, held(part)});
      }
      if (sources.size() == 1 && sources[0].rank == rank) {
        bucket.slices.push_back(held(wanted));
        continue;
      }
      const at::Tensor slice = bucket.slices.emplace_back(at::empty({wanted.size()}, bucket.values.options()));
      for (const auto& [peer, part] : sources) {
        if (peer == rank) {
          part_of(slice, wanted.begin, part).copy_(held(part));
        } else {
          receives.push_back({peer, part_of(slice, wanted.begin, part)});
        }
      }
    }
  }
  bucket.pending = comm_.exchange(sends, receives, bucket.label);
}

void TreeSum::join(Bucket& bucket, const Round& round) const {
  if (round.halves.empty()) return;
  Subtrees joined(leaves_);
  std::vector<at::Tensor> sums;
  auto slice = bucket.slices.begin();
  for (const Group& half : round.halves) {
    for (const Span subtree : half.subtrees) {
      joined.push(subtree);
      for (sums.push_back(*slice++); sums.size() > joined.spans.size(); sums.pop_back())
        sums[sums.size() - 2].add_(sums.back());
    }
  }
  bucket.slices = sums;
}

void TreeSum::hand_round(Bucket& bucket, const Round& round) {
  const int rank = comm_.rank();
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  const auto add = [&](std::vector<Transfer>& transfers, Span own, Span other) {
    for (const auto& [peer, part] : overlaps(rank, own, other, bucket.values.numel())) {
      if (peer != rank) transfers.push_back({peer, part_of(bucket.values, 0, part)});
    }
  };
  for (const Group& half : round.halves) {
    add(sends, round.ranks, half.ranks);
    if (has(half.ranks, rank)) add(receives, half.ranks, round.ranks);
  }
  bucket.pending = comm_.exchange(sends, receives, bucket.label);
}

}  // namespace lockstep
