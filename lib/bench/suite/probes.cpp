#include "lib/bench/suite/probes.h"

#include <ATen/ATen.h>

#include "lib/bench/all_ranks.h"
#include "lib/bench/collectives.h"
#include "lib/bench/doctor/probes.h"
#include "lib/bench/throughput.h"
#include "lib/core/clock.h"

namespace lockstep::suite {
namespace {

constexpr double kSeconds = 1;

using ByNode = std::map<std::string, double>;

const std::string& node_of(int rank, const World& world) { return world.topology.placement(rank).host; }

void add(SuiteFigure& figure, double of_job, const ByNode& by_node) {
  figure.of_job.values.push_back(of_job);
  for (const auto& [node, value] : by_node) figure.by_node[node].values.push_back(value);
}

/// Adds up `key` over the entries, each of which is of the rank that it names or else of its position.
void add_sums(SuiteFigure& figure, const Json& entries, const char* key, const World& world) {
  double total = 0;
  ByNode by_node;
  for (int position = 0; const Json& entry : entries) {
    total += entry.at(key).get<double>();
    by_node[node_of(entry.value("rank", position++), world)] += entry.at(key).get<double>();
  }
  add(figure, total, by_node);
}

void note_wrong(SuiteResult& result, const std::string& message) {
  if (std::ranges::count(result.wrong, message) == 0) result.wrong.push_back(message);
}

void check_entries(const Json& entries, const char* what, const World& world, SuiteResult& result) {
  for (int position = 0; const Json& entry : entries) {
    const int rank = entry.value("rank", position++);
    if (entry.at("is_right") == false)
      note_wrong(result, fmt::format("rank {} on {} gets wrong results from {}", rank, node_of(rank, world), what));
  }
}

}  // namespace

void measure_compute(int threads, World& world, SuiteResult& result) {
  const Json by_rank = doctor::probe_compute(kSeconds, threads, world);
  add_sums(result.figure("compute", "FLOP/s"), by_rank, "flop_per_second", world);
  check_entries(by_rank, "matrix multiplication", world, result);
}

// STREAM's triad, on arrays that together are far larger than a host's caches. As in STREAM, the best pass counts.
void measure_memory(World& world, SuiteResult& result) {
  const Device& device = world.devices.device();
  constexpr int64_t kElementsOfHost = int64_t{1} << 27;
  const int64_t elements =
      device.is_gpu() ? kElementsOfHost : kElementsOfHost / std::ssize(world.topology.ranks_beside(world.comm.rank()));
  const int triads = device.is_gpu() ? 100 : 1;  // A GPU's pass must be much longer than the wait for its end.
  const at::Tensor ones = at::ones({elements}, at::dtype(at::kFloat).device(device.id()));
  const at::Tensor twos = 2 * ones;
  at::Tensor sums = at::zeros_like(ones);
  device.wait_until_idle();
  barrier(world.comm, kBench);
  const Stopwatch whole;
  double rate = 0;
  do {  // The ranks begin each pass together, so that none has the memory to itself.
    const Stopwatch pass;
    for (int i = 0; i < triads; ++i) at::add_out(sums, ones, twos, 3);
    device.wait_until_idle();
    rate = std::max(rate, 3 * triads * static_cast<double>(sums.nbytes()) / pass.seconds());
  } while (!on_any_rank(world.comm, whole.seconds() > 2 * kSeconds, kBench));
  const Json by_rank = gather_json(world.comm, {{"rate", rate}, {"is_right", sums.eq(7).all().item<bool>()}}, kBench);
  add_sums(result.figure("memory_bandwidth", "B/s"), by_rank, "rate", world);
  check_entries(by_rank, "its memory", world, result);
}

// A slow partner slows a link too, so a rank counts with its best link. A node then counts with its slowest rank, which
// stands for its worst adapter.
void measure_links(World& world, SuiteResult& result) {
  const bool between_hosts = world.topology.hosts() > 1;
  std::map<int, double> best;
  for (const Json& link : doctor::probe_links(world)) {
    if (link.at("crosses_hosts") != between_hosts) continue;
    for (const int rank : link.at("ranks"))
      best[rank] = std::max(best[rank], link.at("bytes_per_second").get<double>());
  }
  ByNode by_node;
  Measured all;
  for (const auto& [rank, rate] : best) {
    double& slowest = by_node.try_emplace(node_of(rank, world), rate).first->second;
    slowest = std::min(slowest, rate);
    all.values.push_back(rate);
  }
  add(result.figure(between_hosts ? "network_link" : "link_within_node", "B/s"), all.median(), by_node);
}

void measure_collectives(World& world, SuiteResult& result) {
  constexpr int64_t kBytes = 32 << 20;
  for (const std::string kind : {"all_reduce", "all_gather", "broadcast"}) {
    const Json row = measure_collective(kind, kBytes, /*most_rounds=*/1000, world);
    add(result.figure(kind, "B/s"), row.at("bus_bytes_per_second"), {});
    if (row.at("wrong_values") != 0) note_wrong(result, kind + " gives wrong values");
  }
  const Json row = measure_collective("all_reduce", 8, /*most_rounds=*/100000, world);
  add(result.figure("small_all_reduce", "calls/s"), 1 / row.at("seconds").get<double>(), {});
  if (row.at("wrong_values") != 0) note_wrong(result, "all_reduce gives wrong values");
}

void measure_storage(const Path& folder, World& world, SuiteResult& result) {
  const Json by_host = doctor::probe_storage({}, folder, world);
  add_sums(result.figure("storage_write", "B/s"), by_host, "write_bytes_per_second", world);
  add_sums(result.figure("storage_read", "B/s"), by_host, "read_bytes_per_second", world);
  check_entries(by_host, "a file that it has written", world, result);
}

void Training::operator()(World& world, SuiteResult& result) {
  RunSettings settings(settings_, families_);
  Log silent(/*speaks=*/false);
  const Json measured = bench_training(settings, bench_, world, silent, [] {});
  // All ranks wait for the slowest, so a node's figure is what it would train without waiting.
  const double samples = measured.at("samples").get<double>() / measured.at("steps").get<double>() / world.comm.size();
  ByNode by_node;
  for (const Json& rank : measured.at("by_rank"))
    by_node[rank.at("host")] += samples / (rank.at("compute").get<double>() + rank.at("optimiser").get<double>());
  const std::string name = "train_" + settings.family_name;
  add(result.figure(name, "samples/s"), measured.at("samples_per_second"), by_node);
  check(measured.at("by_rank"), name, world, result);

  Json& energy = result.energy[settings.family_name] = measured.at("energy");
  if (energy.at("joules_per_sample").is_null()) return;
  joules_.values.push_back(energy.at("joules_per_sample"));
  energy.update({{"joules_per_sample", joules_.median()}, {"spread", joules_.spread()}});
}

void Training::check(const Json& by_rank, const std::string& name, const World& world, SuiteResult& result) {
  std::map<std::string, std::map<std::string, int>> votes;
  for (const Json& rank : by_rank) ++votes[rank.at("kind")][rank.at("weights_hash")];
  for (int number = 0; const Json& rank : by_rank) {
    const std::string who = fmt::format("{}: rank {} on {}", name, number++, rank.at("host").get<std::string>());
    const auto& of_kind = votes.at(rank.at("kind"));
    const auto usual = std::ranges::max_element(of_kind, {}, [](const auto& vote) { return vote.second; });
    if (rank.at("weights_are_finite") == false) {
      note_wrong(result, who + " has weights that are not finite");
    } else if (rank.at("weights_hash") != usual->first) {
      note_wrong(result, who + " has other weights than the ranks of its kind");
    }
  }
  // GPUs may add in any order.
  if (first_hash_.empty()) first_hash_ = by_rank[0].at("weights_hash");
  if (!world.devices.device().is_gpu() && by_rank[0].at("weights_hash") != first_hash_)
    note_wrong(
        result,
        name + ": the same steps have given other weights in another repeat, so a node computes wrongly at times");
}

}  // namespace lockstep::suite
