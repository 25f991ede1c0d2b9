#include "data_hdf5/shard_reader.h"
#include "lib/bench/all_ranks.h"
#include "lib/bench/system.h"
#include "lib/bench/throughput.h"
#include "lib/core/clock.h"
#include "lib/core/parallel.h"
#include "lib/core/process.h"
#include "lib/core/text.h"
#include "lib/data/loader.h"
#include "lib/train/startup.h"
#include "lib/train/step/batch_sizes.h"
#include "lib/train/threads.h"

namespace lockstep {
namespace {

/// Times reading whole samples and verifying their checksums, without decoding them.
Json time_reader_alone(const Reader& data, const BatchPlan& plan, Span steps, int workers, Communicator& comm) {
  constexpr double kLongest = 10;  // Whole volumes take far longer than their patches.
  barrier(comm, kBench);
  const Stopwatch timed;
  std::atomic<int64_t> samples = 0;
  std::atomic<int64_t> bytes = 0;
  const Loader::Source source = training_source(plan, steps, comm.rank(), comm.size());
  std::mutex of_source;
  const auto next = [&] {
    const std::scoped_lock lock(of_source);
    return timed.seconds() < kLongest ? source() : std::nullopt;
  };
  for_each_index(std::max(workers, 1), std::max(workers, 1), [&](int64_t /*thread*/) {
    while (const auto draws = next()) {
      for (const Draw& draw : *draws) {
        const auto sample = data.open(draw.index);
        for (const Field& field : data.description().fields) bytes += std::ssize(sample->read(field.name).bytes);
      }
      samples += std::ssize(*draws);
    }
  });
  const AllRanks ranks({{"seconds", timed.seconds()}, {"samples", samples.load()}, {"bytes", bytes.load()}}, comm);
  return {{"samples_per_second", ranks.total("samples") / ranks.largest("seconds")},
          {"bytes_per_second", static_cast<int64_t>(ranks.total("bytes") / ranks.largest("seconds"))}};
}

}  // namespace

Json bench_data(RunSettings& job, const BenchSettings& settings, World& world, Log& log,
                const std::function<void()>& before_timing) {
  const auto simulated_ranks = static_cast<int>(settings.simulated_ranks.value_or(world.comm.size()));
  const PreparedRun run = prepare_run(job, {.ranks_work_alone = true, .simulated_ranks = simulated_ranks}, world, log);
  const Reader& data = *run.train_data;
  const auto* packed = dynamic_cast<const ShardReader*>(&data);
  run.model->check(data);
  const BatchPlan plan = plan_batches(run.settings, data, simulated_ranks);
  const int workers = loader_threads(run.settings, world);
  before_timing();

  barrier(world.comm, kBench);
  const Stopwatch timed;
  ShardReader::Counts counts;
  const Span mine = share_of(simulated_ranks, world.comm.rank(), world.comm.size());
  for (auto rank = static_cast<int>(mine.begin); rank < mine.end; ++rank) {
    // Each simulated rank gets a new reader: a real rank starts with no file open and nothing cached.
    const auto fresh = packed != nullptr ? std::make_unique<ShardReader>(packed->name(), packed->manifest()) : nullptr;
    const Reader& reader = fresh ? *fresh : data;
    Loader loader(
        training_source(plan, {0, settings.steps}, rank, simulated_ranks),
        [&](const Draws& draws) { return run.model->make_batch(reader, draws); }, workers, workers + 1);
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
  const Json alone = time_reader_alone(data, plan, {settings.steps, 2 * settings.steps}, workers, world.comm);
  const auto samples = static_cast<double>(plan.samples_before(settings.steps));
  const auto memory = static_cast<int64_t>(ranks.largest("memory"));
  log.info("the reader alone: {}, {}/s", format_rate(alone["samples_per_second"]),
           format_bytes(alone["bytes_per_second"]));
  log.info("with transforms: {} over {} as {}, with {} each", format_rate(samples / ranks.largest("seconds")),
           format_count(plan.samples_before(settings.steps), "sample"), format_count(simulated_ranks, "rank"),
           format_count(workers, "loader thread"));
  log.info("a sample: {:.3f} reads, {:.4f} file opens, {}; peak memory {} a rank", ranks.total("reads") / samples,
           ranks.total("opens") / samples, format_bytes(static_cast<int64_t>(ranks.total("bytes") / samples)),
           format_bytes(memory));
  return {{"samples_per_second", samples / ranks.largest("seconds")},
          {"steps", settings.steps},
          {"samples", plan.samples_before(settings.steps)},
          {"simulated_ranks", simulated_ranks},
          {"reads_per_sample", ranks.total("reads") / samples},
          {"opens_per_sample", ranks.total("opens") / samples},
          {"bytes_per_sample", ranks.total("bytes") / samples},
          {"peak_memory_bytes", memory},
          {"reader_alone", alone},
          {"system", describe_system(world)}};
}

}  // namespace lockstep
