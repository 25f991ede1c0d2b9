#include "lib/train/health/replica_check.h"

#include <fmt/ranges.h>

#include <map>

#include "lib/core/hash.h"
#include "lib/core/outcome.h"
#include "lib/train/threads.h"

namespace lockstep {
namespace {

bool compare_tensors(const NamedTensors& tensors, int64_t step, const RunSettings& settings, World& world) {
  if (world.comm.size() == 1) return true;
  const Label label{"comparing the weights", step - 1};
  const std::string kind =
      fmt::format("{} {}", hardware_kind(world.devices.device()), compute_threads(settings, world));
  struct Copy {
    std::string hash;
    std::string kind;
    auto operator<=>(const Copy&) const = default;
  };
  std::vector<Copy> by_rank;
  for (const Json& copy : gather_json(world.comm, {{"hash", to_hex(hash_tensors(tensors))}, {"kind", kind}}, label))
    by_rank.push_back({copy.at("hash"), copy.at("kind")});

  // The most common copy of each kind counts as the right one, and the lowest rank wins a tie.
  std::map<Copy, int> holders;
  for (const Copy& copy : by_rank) ++holders[copy];
  std::map<std::string, Copy> usual_by_kind;
  for (const Copy& copy : by_rank) {
    Copy& usual = usual_by_kind.try_emplace(copy.kind, copy).first->second;
    if (holders[copy] > holders[usual]) usual = copy;
  }
  std::vector<std::string> odd;
  for (int rank = 0; const Copy& copy : by_rank) {
    if (copy != usual_by_kind[copy.kind])
      odd.push_back(fmt::format("rank {} on {}", rank, world.topology.placement(rank).host));
    ++rank;
  }
  if (!odd.empty()) {
    if (odd[0].starts_with("rank 0 ")) record_outcome("diverged");  // Its checkpoints may hold the fault.
    fail(
        "after step {}, the weights of {} differ from those of the other ranks, which points to faulty memory or a "
        "faulty processor; start again without that host, from a checkpoint before step {} if it was rank 0's",
        step, fmt::join(odd, ", "), step);
  }
  return usual_by_kind.size() == 1;
}

}  // namespace

bool compare_model_states(const torch::nn::Module& model, const at::Tensor& trainable, int64_t step,
                          const RunSettings& settings, World& world) {
  // The parameters are hashed as one flat buffer, which spares a GPU one copy to the host for each of them.
  NamedTensors state{{"", trainable}};
  for (const auto& named : model.named_buffers()) state[named.key()] = named.value();
  return compare_tensors(state, step, settings, world);
}

bool compare_replicas(const at::Tensor& weights, int64_t step, const RunSettings& settings, World& world) {
  return compare_tensors({{"", weights}}, step, settings, world);
}

}  // namespace lockstep
