#include "lib/bench/collective_contract.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

namespace lockstep {
namespace {

constexpr Label kContract{"checking collectives"};

struct Trial {
  std::string what;
  Pending pending;
  at::Tensor found;
  at::Tensor expected;
};

}  // namespace

std::optional<std::string> find_broken_promise(Communicator& comm, at::Device device) {
  const int64_t ranks = comm.size();
  // All collectives are in flight at once, and each input is computed just before its call, to expose a missing
  // synchronisation before or after a collective.
  std::vector<Trial> trials;
  for (const at::ScalarType type : {at::kFloat, at::kDouble, at::kLong}) {
    for (const int64_t size : {0, 1, 1021, (1 << 20) + 3}) {
      const at::TensorOptions options = at::dtype(type).device(device);
      const auto named = [&](const char* name) {
        return fmt::format("{} of {} x {}", name, size, c10::toString(type));
      };
      // Small whole numbers, which add up exactly in any order.
      const at::Tensor base = at::arange(size, options.dtype(at::kLong)).remainder(251).to(type);

      // Reduce a slice of a larger buffer, like a gradient bucket. The values around it must not change.
      const at::Tensor buffer = at::full({size + 2}, -1, options);
      const at::Tensor summed = buffer.clone();
      summed.narrow(0, 1, size).copy_(base * ranks + ranks * (ranks - 1) / 2);
      const at::Tensor part = buffer.narrow(0, 1, size).copy_(base + comm.rank());
      trials.push_back({named("the sum"), comm.all_reduce(part, kContract), buffer, summed});

      const at::Tensor shared = base + comm.rank();
      trials.push_back({named("the broadcast"), comm.broadcast(shared, kContract), shared, base});

      const at::Tensor start = base.slice(0, 0, size / ranks + size % 2);
      const at::Tensor by_rank = at::arange(ranks, options).unsqueeze(1) + start;
      const at::Tensor gathered = at::zeros_like(by_rank);
      trials.push_back(
          {named("the gather"), comm.all_gather(start + comm.rank(), gathered, kContract), gathered, by_rank});

      if (ranks == 1) continue;
      const auto next = static_cast<int>((comm.rank() + 1) % ranks);
      const auto previous = static_cast<int>((comm.rank() + ranks - 1) % ranks);
      const at::Tensor passed = at::zeros_like(base);
      trials.push_back({named("the exchange"),
                        comm.exchange({{next, base + comm.rank()}}, {{previous, passed}}, kContract), passed,
                        base + previous});
    }
  }

  std::optional<std::string> fault;
  for (const Trial& trial : trials) {
    trial.pending.wait();
    if (!trial.found.cpu().equal(trial.expected.cpu()) && !fault) fault = trial.what + " is wrong";
  }
  return fault;
}

}  // namespace lockstep
