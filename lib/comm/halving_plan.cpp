#include "lib/comm/halving_plan.h"

namespace lockstep {
namespace {

int least_factor(int number) {
  int factor = 2;
  while (number % factor != 0) ++factor;
  return factor;
}

}  // namespace

bool suits_halving(int ranks) {
  constexpr int kMostPeers = 32;
  while (ranks > 1 && least_factor(ranks) <= kMostPeers) ranks /= least_factor(ranks);
  return ranks == 1;
}

std::vector<HalvingRound> plan_halving(int rank, int ranks, size_t elements) {
  std::vector<HalvingRound> rounds;
  HalvingRound::Part whole{rank, 0, elements};
  // A round joins the ranks whose numbers differ from this rank's by a multiple of `stride`.
  for (int stride = 1; stride < ranks;) {
    const int parts = least_factor(ranks / stride);
    const int own = rank / stride % parts;
    const auto part = [&](int number) -> HalvingRound::Part {
      const auto start = [&](int of) { return whole.count * of / parts; };
      return {rank + (number - own) * stride, whole.first + start(number), start(number + 1) - start(number)};
    };
    HalvingRound& round = rounds.emplace_back(HalvingRound{part(own)});
    for (int turn = 1; turn < parts; ++turn) round.others.push_back(part((own + turn) % parts));
    whole = round.own;
    stride *= parts;
  }
  return rounds;
}

}  // namespace lockstep
