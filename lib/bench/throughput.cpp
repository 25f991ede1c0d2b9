#include "lib/bench/throughput.h"

#include <algorithm>

#include "lib/bench/all_ranks.h"
#include "lib/bench/energy.h"
#include "lib/bench/flop_count.h"
#include "lib/bench/kernel_profile.h"
#include "lib/bench/step_profile.h"
#include "lib/bench/system.h"
#include "lib/core/process.h"
#include "lib/core/pulse.h"
#include "lib/core/text.h"
#include "lib/family/model_state.h"
#include "lib/report/progress.h"
#include "lib/train/checkpoint/checkpoint.h"
#include "lib/train/precision_choice.h"
#include "lib/train/startup.h"
#include "lib/train/step/step_runner.h"
#include "lib/train/threads.h"

namespace lockstep {
namespace {

constexpr std::array kParts{"data", "compute", "communication", "optimiser"};

void apply_scaling(const std::string& scaling, TrainSettings& train, int ranks) {
  if (scaling == "weak") train.global_batch.reset();
  if (scaling != "strong") return;
  if (!train.global_batch)
    bad_input("bench.scaling is strong, which needs a train.global_batch to share among the ranks");
  train.micro_batch = std::min(train.micro_batch, divide_up(*train.global_batch, ranks));
}

/// Takes the steps, and keeps this rank's figures.
class Timing {
 public:
  Timing(StepRunner& runner, const BenchSettings& settings, World& world, Log& log)
      : runner_(runner),
        world_(world),
        end_(settings.warmup_steps + settings.steps),
        progress_(log, "timing", runner.plan().samples_before(end_)) {
    // On a GPU the host's clock sees the parts of a step only if it waits after each, so some more steps do that.
    const int64_t probes = device().is_gpu() ? 5 : 0;
    const int64_t profiled = settings.profile.empty() ? 0 : 3;
    runner.seek({0, end_ + profiled + probes});
    mine["first_start"] = unix_seconds();
    take_steps_until(settings.warmup_steps);

    TimeSpent before = runner.time_spent();
    const int64_t graphs_before = runner.captured_graphs();
    if (probes == 0) timeline::start_recording();
    mine["timing_start"] = unix_seconds();
    energy_.emplace(world.topology.local_rank(world.comm.rank()) == 0, device().is_gpu() ? device().card().uuid : "");
    const Stopwatch timed;
    std::vector<double> steps = take_steps_until(end_);
    mine["seconds"] = timed.seconds();
    mine["timing_end"] = unix_seconds();
    mine["energy"] = energy_->read();
    spent = runner.time_spent() - before;
    std::ranges::sort(steps);
    mine.update({{"median", steps[steps.size() / 2]},
                 {"p99", steps[divide_up(99 * std::ssize(steps), 100) - 1]},
                 {"waited", spent.data},
                 {"memory", peak_memory_bytes()},
                 {"gpu_memory", device().peak_memory_bytes()}});
    replayed_steps = runner.replayed_steps();
    timed_captures = runner.captured_graphs() - graphs_before;
    if (timed_captures > 0) {
      log.warn("the timed steps include the capture of {}; raise bench.warmup_steps to leave that out",
               format_count(timed_captures, "CUDA graph"));
    }

    if (probes == 0) summarise_parts(before);
    if (profiled > 0) {
      const std::string table = profile_kernels(device(), profiled, [&] { take_steps_until(end_ + profiled); });
      if (world.comm.is_root()) write_atomically(settings.profile, table);
    }
    if (probes > 0) {
      runner.stop_replaying();
      take_steps_until(end_ + profiled + 1);
      before = runner.time_spent();
      timeline::start_recording([this] { device().wait_until_idle(); });
      take_steps_until(end_ + profiled + probes);
      summarise_parts(before);
    }
  }

  Json mine;
  TimeSpent spent;
  std::vector<timeline::Interval> intervals;
  int64_t replayed_steps = 0;
  int64_t timed_captures = 0;

 private:
  const Device& device() const { return world_.devices.device(); }

  void summarise_parts(const TimeSpent& before) {
    intervals = timeline::stop_recording();
    mine.update(profile_steps(intervals, (runner_.time_spent() - before).waiting));
  }

  std::vector<double> take_steps_until(int64_t step) {
    std::vector<double> seconds;
    while (runner_.step() < step) {
      const Stopwatch stopwatch;
      runner_.take_step();
      seconds.push_back(stopwatch.seconds());
      if (runner_.step() == 1) {
        device().wait_until_idle();
        mine["first_end"] = unix_seconds();
      }
      if (energy_ && since_energy_.seconds() > 10) {
        energy_->update();
        since_energy_.restart();
      }
      progress_.update(runner_.plan().samples_before(std::min(runner_.step(), end_)));
    }
    device().wait_until_idle();
    barrier(world_.comm, kBench);
    return seconds;
  }

  StepRunner& runner_;
  World& world_;
  int64_t end_;
  Progress progress_;
  std::optional<EnergyMeter> energy_;
  Stopwatch since_energy_;
};

double flop_per_sample(FamilyModel& model, const Reader& data, const BatchPlan& plan, const Device& device) {
  Draws draws = plan.draws(0, 0);
  draws.resize(std::min<size_t>(draws.size(), 2));
  Loader loader([&] { return draws; }, [&](const Draws& some) { return model.make_batch(data, some); }, 0, 0);
  Batch batch = loader.next().value();
  for (at::Tensor* tensor : batch.all_tensors()) *tensor = tensor->to(device.id());
  return count_training_flop(model, batch);
}

/// Ranks of one kind must have the same weights.
Json describe_weights(FamilyModel& model, const RunSettings& settings, const World& world) {
  const NamedTensors weights = model_state(model.module());
  return {{"weights_hash", weights_hash(weights)},
          {"weights_are_finite",
           std::ranges::all_of(weights,
                               [](const auto& named) { return named.second.isfinite().all().template item<bool>(); })},
          {"kind", fmt::format("{}, {}", rounding_hardware(settings, world.devices.device()),
                               format_count(compute_threads(settings, world), "thread"))}};
}

/// What limits the throughput, as a key and as advice.
std::pair<const char*, std::string> find_limit(const AllRanks& ranks, const std::optional<Straggler>& straggler,
                                               const Topology& topology) {
  constexpr double kLargeShare = 0.25;
  if (straggler) return {straggler->lacks_data ? "data" : "straggler", straggler->describe(topology)};
  const double data_share = ranks.largest("waited") / ranks.largest("seconds");
  if (data_share > kLargeShare) {
    return {"data", fmt::format("the loader is starved: the ranks wait for data {:.0f}% of the time; raise "
                                "data.workers, give each rank more "
                                "cores, or set data.stage_to, and see trainer bench data",
                                100 * data_share)};
  }
  double step = 0;
  for (const char* part : kParts) step += ranks.mean(part);
  if (const double share = ranks.mean("communication") / step; share > kLargeShare) {
    return {"communication", fmt::format("communication that does not overlap computation takes {:.0f}% of a step; "
                                         "give each rank more samples, and see "
                                         "trainer doctor and trainer bench collectives",
                                         100 * share)};
  }
  return {"compute", "computing, as it should be"};
}

}  // namespace

Json bench_training(RunSettings& job, const BenchSettings& given, World& world, Log& log,
                    const std::function<void()>& before_timing) {
  BenchSettings settings = given;
  constexpr int64_t kFewestSteps = 4;
  if (settings.warmup_steps + settings.steps < kFewestSteps) {
    bad_input(
        "bench.warmup_steps={} and bench.steps={} are too few, since the first steps are slower; take at least {} in "
        "all",
        settings.warmup_steps, settings.steps, kFewestSteps);
  }
  apply_scaling(settings.scaling, job.train, world.comm.size());
  const PreparedRun run = prepare_run(job, {}, world, log);
  std::optional<StepRunner> runner(std::in_place, run.settings, *run.model, *run.train_data, world,
                                   world.devices.comm(), log);
  const Device& device = world.devices.device();
  before_timing();
  runner->describe();
  if (settings.warmup_steps < runner->steps_until_replay()) {
    settings.warmup_steps = runner->steps_until_replay();
    log.info("the warm-up takes {} steps, so that the capture of the CUDA graph is not timed", settings.warmup_steps);
  }

  const BatchPlan plan = runner->plan();
  if (settings.whole_epoch) settings.steps = std::max(settings.steps, plan.steps_per_epoch() - settings.warmup_steps);
  Timing timing(*runner, settings, world, log);
  runner.reset();  // Synchronised batch norm must not communicate while the operations are counted.
  pulse::enter({"summing up"}, pulse::Pace::slow);
  if (!settings.trace.empty()) write_trace(settings.trace, timing.intervals, world);
  timing.mine.update(describe_weights(*run.model, run.settings, world));
  const AllRanks ranks(timing.mine, world.comm);
  const double flop =
      AllRanks({{"flop", flop_per_sample(*run.model, *run.train_data, plan, device)}}, world.comm).largest("flop");
  const auto straggler = find_straggler(gather_time_spent(timing.spent, world.comm), device.is_gpu());
  const auto [limit, advice] = find_limit(ranks, straggler, world.topology);

  Json parts;
  Json by_rank = Json::array();
  std::vector<Json> energies;
  for (const char* part : kParts) parts[part] = ranks.mean(part);
  for (const Json& rank : ranks.by_rank()) {
    Json& row = by_rank.emplace_back(Json{{"host", world.topology.placement(static_cast<int>(by_rank.size())).host}});
    for (const char* part : kParts) row[part] = rank[part];
    for (const char* key : {"weights_hash", "weights_are_finite", "kind"}) row[key] = rank[key];
    energies.push_back(rank["energy"]);
  }
  const auto busy = [](const Json& row) { return row["data"].get<double>() + row["compute"].get<double>(); };
  const auto slowest = std::max_element(by_rank.begin(), by_rank.end(),
                                        [&](const Json& one, const Json& other) { return busy(one) < busy(other); });

  const int64_t samples =
      plan.samples_before(settings.warmup_steps + settings.steps) - plan.samples_before(settings.warmup_steps);
  const double rate = static_cast<double>(samples) / ranks.largest("seconds");
  const double data_share = ranks.largest("waited") / ranks.largest("seconds");
  const auto memory = static_cast<int64_t>(ranks.largest("memory"));
  const auto gpu_memory = static_cast<int64_t>(ranks.largest("gpu_memory"));
  log.info("{} over {}: median step {:.4g} s, p99 {:.4g} s, data wait {:.0f}%, peak memory {} a rank{}",
           format_rate(rate), format_count(settings.steps, "step"), ranks.largest("median"), ranks.largest("p99"),
           100 * data_share, format_bytes(memory),
           device.is_gpu() ? fmt::format(" and {} a GPU", format_bytes(gpu_memory)) : "");
  log.info("a step{}: data {:.1f} ms, compute {:.1f} ms, exposed communication {:.1f} ms, optimiser {:.1f} ms",
           device.is_gpu() ? ", eager and with a wait after each part" : "", 1e3 * ranks.mean("data"),
           1e3 * ranks.mean("compute"), 1e3 * ranks.mean("communication"), 1e3 * ranks.mean("optimiser"));
  log.info("{:.4g} GFLOP/s a rank, at {:.4g} GFLOP a sample; the slowest is rank {} on {}",
           1e-9 * flop * rate / world.comm.size(), 1e-9 * flop, slowest - by_rank.begin(),
           (*slowest)["host"].get<std::string>());
  log.info("limit: {}", advice);
  return {{"samples_per_second", rate},
          {"steps", settings.steps},
          {"warmup_steps", settings.warmup_steps},
          {"samples", samples},
          {"scaling", settings.scaling},
          {"median_step_seconds", ranks.largest("median")},
          {"p99_step_seconds", ranks.largest("p99")},
          {"step_parts_seconds", parts},
          {"data_wait_share", data_share},
          {"flop_per_sample", flop},
          {"flop_per_second", flop * rate},
          {"slowest_rank", slowest - by_rank.begin()},
          {"limit", limit},
          {"advice", advice},
          {"peak_memory_bytes", memory},
          {"device", device.is_gpu() ? device.card().name : "cpu"},
          {"peak_gpu_memory_bytes", gpu_memory},
          {"replayed_steps", timing.replayed_steps},
          {"timed_graph_captures", timing.timed_captures},
          {"first_step_start_unix", ranks.largest("first_start")},
          {"first_step_end_unix", ranks.largest("first_end")},
          {"timing_start_unix", ranks.largest("timing_start")},
          {"timing_end_unix", ranks.largest("timing_end")},
          {"threads", compute_threads(run.settings, world)},
          {"system", describe_system(world)},
          {"energy", energy_per_sample(energies, samples)},
          {"by_rank", by_rank},
          {"buckets", profile_buckets(timing.intervals)}};
}

}  // namespace lockstep
