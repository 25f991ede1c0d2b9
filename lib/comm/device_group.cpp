#include "lib/comm/device_group.h"

#include <algorithm>
#include <map>

#include "lib/comm/mpi_communicator.h"
#include "lib/comm/nccl_communicator.h"
#include "lib/comm/staged_communicator.h"
#include "lib/core/json.h"
#include "lib/core/process.h"
#include "lib/core/text.h"

namespace lockstep {
namespace {

/// The GPUs that one rank can see.
struct RankGpus {
  std::string host;
  int visible = 0;
  std::string uuid;  ///< The UUID of the GPU that the rank would use.
  std::string description;
  std::string why_none;
  std::string allocation;  ///< The environment variable that shows that the rank was allocated GPUs.
  std::string nccl_host;   ///< NCCL_HOSTID, which takes the place of the host's name in NCCL.

  std::string serialize() const {
    return to_text(Json::array({host, visible, uuid, description, why_none, allocation, nccl_host}));
  }
  static RankGpus parse(const std::string& text) {
    const Json json = parse_json_or_null(text);
    return {json[0], json[1], json[2], json[3], json[4], json[5], json[6]};
  }
};

std::string find_allocation() {
  // The first variable that is set decides, so that a user can hide the scheduler's GPUs.
  for (const std::string name : {"CUDA_VISIBLE_DEVICES", "SLURM_STEP_GPUS", "SLURM_JOB_GPUS"}) {
    const auto value = environment_variable(name.c_str());
    if (!value) continue;
    return value->empty() || value->starts_with('-') || value == "NoDevFiles" ? "" : name + "=" + *value;
  }
  return "";
}

std::vector<RankGpus> gather(const RankGpus& mine, Communicator& host) {
  std::vector<RankGpus> ranks;
  for (const std::string& text : gather_bytes(host, mine.serialize(), {"choosing GPUs"})) {
    ranks.push_back(RankGpus::parse(text));
  }
  return ranks;
}

bool should_use_gpus(const DeviceRequest& request, const std::vector<RankGpus>& ranks) {
  const auto lacking = std::ranges::find(ranks, 0, &RankGpus::visible);
  if (lacking == ranks.end()) return true;
  const auto refuse = [&](const std::string& reason, const char* advice) {
    bad_input("{}, but rank {} on {} can use no GPU: {}{}", reason, lacking - ranks.begin(), lacking->host,
              lacking->why_none, advice);
  };
  constexpr const char* kOrCpus = "; to train on CPUs anyway, set train.device=cpu";
  if (request.device == "cuda") refuse("train.device is cuda", "");
  if (request.transport == "nccl") refuse("train.transport is nccl", "");
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    if (ranks[rank].visible > 0) refuse(fmt::format("rank {} on {} has a GPU", rank, ranks[rank].host), kOrCpus);
    if (!ranks[rank].allocation.empty()) refuse(fmt::format("this job has GPUs ({})", ranks[rank].allocation), kOrCpus);
  }
  return false;
}

// GPUs are compared by UUID, because every rank may see its own GPU as number 0. NCCL accepts ranks on one GPU if
// their NCCL_HOSTID differ, which lets a machine with a single GPU test the collectives.
void refuse_shared_cards(const std::vector<RankGpus>& ranks) {
  std::map<std::pair<std::string, std::string>, size_t> owners;
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    const RankGpus& gpus = ranks[rank];
    if (const auto [owner, is_first] = owners.emplace(std::pair(gpus.uuid, gpus.nccl_host), rank); !is_first) {
      bad_input(
          "ranks {} and {} would share {} on {}, which has {} and shows them {}. NCCL needs a GPU for each rank: start "
          "one rank per GPU, or set train.transport=mpi to share GPUs",
          owner->second, rank, gpus.uuid, gpus.host,
          format_count(std::ranges::count(ranks, gpus.host, &RankGpus::host), "rank"),
          format_count(gpus.visible, "GPU"));
    }
  }
}

}  // namespace

Communicator& DeviceGroup::express() {
  if (!express_) express_ = make_blocking_mpi_communicator();
  return *express_;
}

void DeviceGroup::open(const DeviceRequest& request, const Topology& topology, Alarm& alarm) {
  if (request.device == "cpu" || device_.is_gpu()) return;
  const gpu::Survey survey = gpu::survey();
  RankGpus mine{.host = host_name(),
                .visible = static_cast<int>(survey.cards.size()),
                .why_none = survey.why_none,
                .allocation = find_allocation(),
                .nccl_host = environment_variable("NCCL_HOSTID").value_or("")};
  const int index = topology.local_rank(host_.rank()) % std::max(mine.visible, 1);
  if (mine.visible > 0) {
    const gpu::Card& card = survey.cards[index];
    mine.uuid = card.uuid;
    mine.description = fmt::format("GPU {} ({}, {}, {})", index, card.name, format_bytes(card.memory_bytes), card.uuid);
  }
  const std::vector<RankGpus> ranks = gather(mine, host_);
  if (!should_use_gpus(request, ranks)) return;
  if (request.transport != "mpi") refuse_shared_cards(ranks);

  for (const RankGpus& gpus : ranks) cards_.push_back(gpus.description);
  device_ = Device(index, survey.cards[index]);
  if (request.transport == "mpi") {
    gpu_comm_ = make_staged_communicator(device_);
  } else if (request.transport == "nccl" || host_.size() > 1) {
    gpu_comm_ = make_nccl_communicator(host_, device_, request.timeout_seconds, alarm);
  } else {
    gpu_comm_ = make_lone_communicator();
  }
}

}  // namespace lockstep
