#include "lib/bench/throughput.h"

#include <algorithm>

#include "data_hdf5/shard_reader.h"
#include "lib/core/clock.h"
#include "lib/core/process.h"
#include "lib/core/text.h"
#include "lib/report/progress.h"
#include "lib/train/splits.h"
#include "lib/train/trainer.h"

namespace lockstep {
namespace {

constexpr Label kBench{"benchmark"};

/// Collective. Each rank's value of some figures.
class AllRanks {
 public:
  AllRanks(const Json& mine, Communicator& comm) {
    for (const std::string& text : gather_bytes(comm, to_text(mine), kBench))
      by_rank_.push_back(parse_json_or_null(text));
  }

  double largest(const char* figure) const {
    double value = 0;
    for (const Json& figures : by_rank_) value = std::max(value, figures.at(figure).get<double>());
    return value;
  }

  double total(const char* figure) const {
    double value = 0;
    for (const Json& figures : by_rank_) value += figures.at(figure).get<double>();
    return value;
  }

 private:
  std::vector<Json> by_rank_;
};

}  // namespace

Json bench_training(Job& job, const BenchSettings& settings, World& world, Log& log,
                    const std::function<void()>& before_timing) {
  pack_sources(job, Wanted::training, world, log);
  const auto data = open_split(job, job.data.train_split, world.comm);
  const auto loop = job.make_loop(data->description(), world);
  Trainer trainer(job, *loop, *data, world, world.devices.comm(), log);
  const Device& device = world.devices.device();
  before_timing();
  trainer.describe();

  const int64_t end = settings.warmup_steps + settings.steps;
  Progress progress(log, "timing", trainer.plan().samples_before(end));
  trainer.seek({0, end});
  const double first_start = unix_seconds();
  double first_end = 0;
  std::vector<double> step_seconds;
  const auto take_steps_until = [&](int64_t step) {
    step_seconds.clear();
    while (trainer.step() < step) {
      const Stopwatch stopwatch;
      trainer.take_step();
      step_seconds.push_back(stopwatch.seconds());
      if (trainer.step() == 1) {
        device.wait_until_idle();
        first_end = unix_seconds();
      }
      progress.update(trainer.plan().samples_before(trainer.step()));
    }
    device.wait_until_idle();
    barrier(world.comm, kBench);
  };
  take_steps_until(settings.warmup_steps);
  const double waited_before = trainer.seconds_waiting_for_data();
  const Stopwatch timed;
  take_steps_until(end);
  const double seconds = timed.seconds();

  std::ranges::sort(step_seconds);
  const AllRanks ranks({{"seconds", seconds},
                        {"median", step_seconds[step_seconds.size() / 2]},
                        {"waited", trainer.seconds_waiting_for_data() - waited_before},
                        {"memory", peak_memory_bytes()},
                        {"gpu_memory", device.peak_memory_bytes()},
                        {"first_start", first_start},
                        {"first_end", first_end}},
                       world.comm);
  const int64_t samples = trainer.plan().samples_before(end) - trainer.plan().samples_before(settings.warmup_steps);
  const double rate = static_cast<double>(samples) / ranks.largest("seconds");
  const double data_share = ranks.largest("waited") / ranks.largest("seconds");
  const auto memory = static_cast<int64_t>(ranks.largest("memory"));
  const auto gpu_memory = static_cast<int64_t>(ranks.largest("gpu_memory"));
  log.info("{} over {}: median step {:.4g} s, data wait {:.0f}%, peak memory {} a rank{}", format_rate(rate),
           format_count(settings.steps, "step"), ranks.largest("median"), 100 * data_share, format_bytes(memory),
           device.is_gpu() ? fmt::format(" and {} a GPU", format_bytes(gpu_memory)) : "");
  return {{"samples_per_second", rate},
          {"steps", settings.steps},
          {"warmup_steps", settings.warmup_steps},
          {"samples", samples},
          {"median_step_seconds", ranks.largest("median")},
          {"data_wait_share", data_share},
          {"peak_memory_bytes", memory},
          {"device", device.is_gpu() ? device.card().name : "cpu"},
          {"peak_gpu_memory_bytes", gpu_memory},
          {"replayed_steps", trainer.replayed_steps()},
          {"first_step_start_unix", ranks.largest("first_start")},
          {"first_step_end_unix", ranks.largest("first_end")},
          {"threads", job.compute_threads(world)}};
}

Json bench_data(Job& job, const BenchSettings& settings, World& world, Log& log,
                const std::function<void()>& before_timing) {
  pack_sources(job, Wanted::training, world, log);
  const auto data = open_split(job, job.data.train_split, world.comm);
  const auto* packed = dynamic_cast<const ShardReader*>(data.get());
  const auto loop = job.make_loop(data->description(), world);
  loop->check(*data);
  const auto played = static_cast<int>(settings.simulated_ranks.value_or(world.comm.size()));
  const BatchPlan plan = make_batch_plan(job, *data, played);
  const int workers = job.loader_threads(world);
  before_timing();

  barrier(world.comm, kBench);
  const Stopwatch timed;
  ShardReader::Counts counts;
  const Span mine = share_of(played, world.comm.rank(), world.comm.size());
  for (auto rank = static_cast<int>(mine.begin); rank < mine.end; ++rank) {
    // A new reader for each: a real rank starts with no file open and nothing cached.
    const auto fresh = packed != nullptr ? std::make_unique<ShardReader>(packed->name(), packed->manifest()) : nullptr;
    const Reader& reader = fresh ? *fresh : *data;
    Loader loader(
        training_source(plan, {0, settings.steps}, rank, played),
        [&](const Draws& draws) { return loop->make_batch(reader, draws); }, workers, workers + 1);
    while (loader.next()) {
    }
    if (fresh)
      counts = {counts.opens + fresh->counts().opens, counts.reads + fresh->counts().reads,
                counts.bytes + fresh->counts().bytes};
  }

  const AllRanks ranks({{"seconds", timed.seconds()},
                        {"opens", counts.opens},
                        {"reads", counts.reads},
                        {"bytes", counts.bytes},
                        {"memory", peak_memory_bytes()}},
                       world.comm);
  const auto samples = static_cast<double>(plan.samples_before(settings.steps));
  const auto memory = static_cast<int64_t>(ranks.largest("memory"));
  log.info("{} over {} as {}, with {} each", format_rate(samples / ranks.largest("seconds")),
           format_count(plan.samples_before(settings.steps), "sample"), format_count(played, "rank"),
           format_count(workers, "loader thread"));
  log.info("a sample: {:.3f} reads, {:.4f} file opens, {}; peak memory {} a rank", ranks.total("reads") / samples,
           ranks.total("opens") / samples, format_bytes(static_cast<int64_t>(ranks.total("bytes") / samples)),
           format_bytes(memory));
  return {
      {"samples_per_second", samples / ranks.largest("seconds")}, {"steps", settings.steps},
      {"samples", plan.samples_before(settings.steps)},           {"simulated_ranks", played},
      {"reads_per_sample", ranks.total("reads") / samples},       {"opens_per_sample", ranks.total("opens") / samples},
      {"bytes_per_sample", ranks.total("bytes") / samples},       {"peak_memory_bytes", memory}};
}

}  // namespace lockstep
