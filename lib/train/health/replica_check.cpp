#include "lib/train/health/replica_check.h"

#include <fmt/ranges.h>

#include <map>

#include "lib/core/hash.h"
#include "lib/core/outcome.h"

namespace lockstep {

bool compare_replicas(const at::Tensor& weights, int64_t step, const RunSettings& job, World& world) {
  if (world.comm.size() == 1) return true;
  const Label label{"comparing the weights", step - 1};
  const std::string kind = fmt::format("{} {}", hardware_kind(world.devices.device()), job.compute_threads(world));
  const std::vector<Json> by_rank =
      gather_json(world.comm, Json::array({to_hex(hash_tensors({{"", weights}})), kind}), label);

  // Rank 0 wins a tie.
  std::map<Json, int> holders;
  for (const Json& replica : by_rank) ++holders[replica];
  std::map<Json, Json> usual_by_kind;
  for (const Json& replica : by_rank) {
    Json& usual = usual_by_kind.try_emplace(replica[1], replica).first->second;
    if (holders[replica] > holders[usual]) usual = replica;
  }
  std::vector<std::string> odd;
  for (int rank = 0; const Json& replica : by_rank) {
    if (replica != usual_by_kind[replica[1]])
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

}  // namespace lockstep
