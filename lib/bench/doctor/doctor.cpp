#include "lib/bench/doctor/doctor.h"

#include "data_hdf5/format.h"
#include "lib/bench/all_ranks.h"
#include "lib/bench/doctor/network.h"
#include "lib/bench/doctor/probes.h"
#include "lib/bench/doctor/verdict.h"
#include "lib/bench/system.h"
#include "lib/bench/throughput.h"
#include "lib/core/text.h"
#include "lib/device/cpu.h"
#include "lib/train/splits.h"
#include "lib/train/threads.h"

namespace lockstep::doctor {
namespace {

/// What would stop a training run is only a finding here, so that the rest is still measured.
void open_devices(DeviceRequest& where, World& world, Json& findings) {
  for (const char* remedy : {"mpi", "cpu", ""}) {
    try {
      world.devices.open(where, world.topology, world.alarm);
      return;
    } catch (const InputError& error) {  // All ranks get the same error.
      if (findings.empty()) findings.push_back({{"kind", "gpu"}, {"message", error.what()}});
      (std::string_view(remedy) == "mpi" ? where.transport : where.device) = remedy;
    }
  }
}

std::vector<Path> shards_of(const RunSettings& job) {
  if (job.data.path == DataSettings::kSynthetic) return {};
  const Path folder = Path(job.data.path) / job.data.train_split;
  const Manifest manifest = Manifest::parse(
      with_context("data.path", [&] { return read_manifest_text(job.data.path, job.data.train_split); }), folder);
  std::vector<Path> files;
  files.reserve(manifest.shards.size());
  for (const ShardInfo& shard : manifest.shards) files.push_back(folder / shard.file);
  return files;
}

/// Prints the first entries and all outliers.
template <class Line>
void print_some(const Json& entries, Log& log, const Line& line) {
  constexpr int64_t kAlwaysShown = 16;
  int64_t hidden = 0;
  for (int64_t i = 0; const Json& entry : entries) {
    const bool is_outlier = entry.contains("is_outlier");
    if (i++ < kAlwaysShown || is_outlier) {
      log.info("{} {}", is_outlier ? "!" : " ", line(entry));
    } else {
      ++hidden;
    }
  }
  if (hidden > 0) log.info("  and {} more like them", hidden);
}

void print(const Json& report, Log& log) {
  const auto text = [](const Json& value) { return value.get<std::string>(); };
  const Json& system = report["system"];
  log.info("\n{} on {}: {}; {}, LibTorch {}", format_count(system["ranks"], "rank"),
           format_count(system["hosts"], "host"), text(system[system["gpu"].is_null() ? "cpu" : "gpu"]),
           text(system["mpi"]), text(system["libtorch"]));
  print_some(report["ranks"], log, [&](const Json& rank) {
    return fmt::format("rank {} on {}, CPUs {}{}: {:.1f} GFLOP/s", rank["rank"].get<int>(), text(rank["host"]),
                       text(rank["cpus"]), rank["gpu"].is_null() ? "" : ", " + text(rank["gpu"]),
                       1e-9 * rank["flop_per_second"].get<double>());
  });
  if (!report["links"].empty()) log.info("links by {}, each way", text(system["communicator"]));
  print_some(report["links"], log, [&](const Json& link) {
    return fmt::format("ranks {} and {}: {}, {:.1f} us, over {}", link["ranks"][0].get<int>(),
                       link["ranks"][1].get<int>(), format_bandwidth(link["bytes_per_second"]),
                       1e6 * link["latency_seconds"].get<double>(), text(link["transport"]));
  });
  log.info("storage in {}, past the page cache", text(report["storage_path"]));
  print_some(report["storage"], log, [&](const Json& host) {
    return fmt::format(
        "{}: reads {}{}", text(report["ranks"][host["rank"].get<int>()]["host"]),
        format_bandwidth(host["read_bytes_per_second"]),
        host.contains("write_bytes_per_second") ? ", writes " + format_bandwidth(host["write_bytes_per_second"]) : "");
  });
  log.info("\nverdict: {}", text(report["verdict"]));
  for (const Json& finding : report["findings"]) log.info("  - {}", text(finding["message"]));
}

}  // namespace

Json examine(const Request& request, RunSettings& job, const BenchSettings& settings, World& world, Log& log) {
  pack_sources(job, Wanted::training, world, log);
  world.watch(job.train.deadlines());
  const std::vector<Path> shards = shards_of(job);
  Json findings = Json::array();
  open_devices(job.train.where, world, findings);
  for (const std::string& warning : world.topology.warnings())
    findings.push_back({{"kind", "binding"}, {"message", warning}});
  const int threads = compute_threads(job, world);
  prepare_cpu(threads);

  const double seconds = std::max(1.5, 60 * request.minutes);
  log.info("computing on all ranks for {}, then measuring links and storage", format_duration(seconds));
  Json ranks = probe_compute(seconds, threads, world);
  const std::vector<Json> adapters = gather_json(world.comm, active_rdma_adapters(), kBench);
  for (int rank = 0; rank < world.comm.size(); ++rank) {
    const Placement& placement = world.topology.placement(rank);
    ranks[rank].update({{"rank", rank},
                        {"host", placement.host},
                        {"cpus", format_cpus(placement.cpus)},
                        {"gpu", world.devices.cards().empty() ? Json() : Json(world.devices.cards()[rank])},
                        {"rdma_adapters", adapters[rank]}});
  }
  Json report = {{"healthy", nullptr},         {"verdict", nullptr},
                 {"findings", findings},       {"system", describe_system(world)},
                 {"minutes", request.minutes}, {"ranks", ranks}};
  report["links"] = probe_links(world);
  report["storage_path"] = shards.empty() ? request.folder.string() : job.data.path;
  report["storage"] = probe_storage(shards, request.folder, world);
  report["training"] = request.trains ? bench_training(job, settings, world, log, [] {}) : Json();

  judge(report, request.baseline);
  report["healthy"] = report["findings"].empty();
  report["verdict"] = !report["findings"].empty() ? format_count(std::ssize(report["findings"]), "problem")
                      : request.baseline.is_null()
                          ? "nothing stands out. A cluster that is slow everywhere shows only against a --baseline"
                          : "nothing stands out, and nothing falls short of the baseline";
  print(report, log);
  return report;
}

}  // namespace lockstep::doctor
