#include "lib/train/step/step_runner.h"

#include "lib/core/clock.h"
#include "lib/core/pulse.h"
#include "lib/core/text.h"
#include "lib/core/timeline.h"
#include "lib/core/version.h"

namespace lockstep {
namespace {

void warn_of_imbalance(Log& log, int64_t pieces, const char* noun, int64_t samples_each, int ranks) {
  if (pieces % ranks == 0) return;
  const std::string what = pieces < ranks ? fmt::format("{} of them idle", ranks - pieces) : "them unevenly loaded";
  log.warn(
      "a step has {} for {} ranks, which leaves {}; train.global_batch={} would fit, as would a rank count that "
      "divides {}",
      format_count(pieces, noun), ranks, what, round_up(pieces, ranks) * samples_each, pieces);
}

ReplicaOptions replica_options(const RunSettings& job, World& world, Communicator& comm) {
  Communicator* for_norms = nullptr;
  if (job.train.sync_batch_norm && comm.size() > 1)
    for_norms = world.devices.device().is_gpu() ? &comm : &world.devices.express();
  return {job.optimizer,
          job.train.clip_norm,
          static_cast<int64_t>(job.train.bucket_mib * (1 << 20)),
          job.train.precision == "fp16" ? std::optional(job.train.loss_scale) : std::nullopt,
          for_norms,
          job.train.reproducible ? SumOrder::fixed : SumOrder::any};
}

}  // namespace

BatchPlan make_batch_plan(RunSettings& job, const Reader& data, int ranks) {
  TrainSettings& train = job.train;
  if (train.micro_batch == 0) train.micro_batch = divide_up(train.global_batch.value_or(int64_t{32} * ranks), ranks);
  const int64_t global_batch = train.global_batch.value_or(train.micro_batch * ranks);
  train.global_batch = global_batch;
  if (train.sync_batch_norm && global_batch < 2)
    bad_input("train.sync_batch_norm needs a train.global_batch of at least 2");
  const BatchPlan plan(data.size(), job.seed,
                       {global_batch, train.micro_batch, train.drop_last, train.replacement,
                        train.steps_per_epoch.value_or(0), train.sync_batch_norm ? ranks : 0});
  if (plan.steps_per_epoch() == 0) {
    bad_input("{} has {}, too few for one step with train.global_batch={} and train.drop_last={}", data.name(),
              format_count(data.size(), "sample"), global_batch, train.drop_last);
  }
  return plan;
}

StepRunner::StepRunner(RunSettings& job, FamilyModel& loop, const Reader& data, World& world, Communicator& comm,
                       Log& log)
    : job_(job),
      loop_(loop),
      data_(data),
      world_(world),
      comm_(comm),
      log_(log),
      plan_(make_batch_plan(job, data, world.comm.size())),
      schedule_{job.schedule, job.optimizer.peak_rate(plan_.global_batch()), plan_.steps_per_epoch(),
                job.train.steps.value_or(job.train.epochs * plan_.steps_per_epoch())},
      replica_(loop.model(), loop.loss_layout(), replica_options(job, world, comm), comm),
      uploader_(world.devices.device()) {
  loop.check(data);
  if (job.train.sync_batch_norm && nn::Script::in(loop.model()))
    bad_input("train.sync_batch_norm cannot reach into model.arch=script, whose norms cover each micro-batch");
  if (job.train.reproducible) {
    require_agreement(world.comm, {{"the kind of hardware", hardware_kind(world.devices.device())}},
                      "train.reproducible needs one kind");
  }
  if (world.devices.device().is_gpu() && why_no_graph() == nullptr) {
    replayer_.emplace([this](const StepInput& input) { compute(input); }, plan_.samples_in(0), world, log);
  }
}

const char* StepRunner::why_no_graph() const {
  if (!job_.train.graph) return "train.graph is false";
  if (job_.train.reproducible) return "train.reproducible is true";
  if (nn::Script::in(loop_.model())) return "a script may compute anything";
  if (!replica_.layout().replayable) return "what this family computes depends on more than shapes";
  if (schedule_.momentum(0)) return "schedule.cycle_momentum is true";
  return comm_.can_be_captured() ? nullptr : "this transport makes the host wait";
}

void StepRunner::seek(Span steps) {
  step_ = steps.begin;
  const int workers = job_.loader_threads(world_);
  // A step takes all its micro-batches at once, because the counts of all come before the first backward pass.
  const int64_t per_step = divide_up(plan_.micro_batches_in(0), world_.comm.size());
  loader_.emplace(
      training_source(plan_, steps, world_.comm.rank(), world_.comm.size()),
      [this](const Draws& draws) { return loop_.make_batch(data_, draws); }, workers, per_step + workers);
}

void StepRunner::take_step() try {
  const timeline::Scope scope("step");
  const Stopwatch stopwatch;
  const double waited_before = pulse::read().seconds_waited;
  // The first fills the loader, and may time algorithms.
  const pulse::Pace pace = spent_.total == 0 ? pulse::Pace::slow : pulse::Pace::brisk;
  std::vector<Batch> batches(share_of(plan_.micro_batches_in(step_), world_.comm.rank(), world_.comm.size()).size());
  for (Batch& batch : batches) {
    pulse::enter({"waiting for data", step_}, pace);
    const timeline::Scope waiting("data");
    batch = loader_.value().next().value();
    spent_.samples += batch.samples;
    spent_.loading += batch.seconds_making;
  }
  spent_.data += stopwatch.seconds();

  pulse::enter({"computing", step_}, pace);
  StepInput input =
      replica_.make_input(step_, plan_.samples_in(step_), std::move(batches), schedule_.rate(step_), world_.comm);
  input.momentum = schedule_.momentum(step_);
  input.micro_batches = plan_.micro_batches_in(step_);
  uploader_.send(input.tensors());
  replayer_ ? replayer_->run(std::move(input)) : compute(input);
  ++step_;
  spent_.waiting += pulse::read().seconds_waited - waited_before;
  spent_.total += stopwatch.seconds();
} catch (const c10::OutOfMemoryError&) {
  explain_lack_of_memory();
  throw;
} catch (const OutOfHostMemory&) {
  explain_lack_of_memory();
  throw;
}

// The usual advice, a smaller micro-batch, would not help.
void StepRunner::explain_lack_of_memory() const {
  if (!job_.train.sync_batch_norm) return;
  const int ranks = world_.comm.size();
  fail(
      "out of memory: with train.sync_batch_norm, train.global_batch={} on {} puts {} on each at once; lower "
      "train.global_batch or use more ranks",
      plan_.global_batch(), format_count(ranks, "rank"),
      format_count(divide_up(plan_.global_batch(), ranks), "sample"));
}

void StepRunner::compute(const StepInput& input) {
  replica_.begin_step(input);
  loop_.accumulate(replica_, input);
  replica_.finish_step(input);
}

void StepRunner::describe_ranks() const {
  const int ranks = world_.comm.size();
  log_.info("Lockstep {} ({}): {} on {}; rank 0 has {} and {}", version(), commit(), format_count(ranks, "rank"),
            format_count(world_.topology.hosts(), "host"), format_count(job_.compute_threads(world_), "compute thread"),
            format_count(job_.loader_threads(world_), "loader thread"));
  for (const std::string& line : world_.topology.describe(world_.devices.cards())) log_.info("  {}", line);
  for (const std::string& line : world_.topology.warnings()) log_.warn("{}", line);
  if (world_.devices.device().is_gpu()) log_.info("GPUs: {}, {}", gpu::toolkit().value(), comm_.name());
}

void StepRunner::describe() const {
  describe_ranks();
  if (world_.devices.device().is_gpu()) {
    if (const char* reason = why_no_graph()) log_.info("steps run eagerly, without a CUDA graph: {}", reason);
  } else if (job_.train.precision.ends_with("16")) {
    log_.warn("{} is slower than fp32 on a CPU without instructions for it; trainer bench shows which is faster here",
              job_.train.precision);
  }

  int64_t parameters = 0;
  for (const at::Tensor& parameter : loop_.model().parameters()) parameters += parameter.numel();
  log_.info("model: {}, {}, {}", job_.family->model_name(), format_count(parameters, "parameter"),
            job_.train.precision);
  log_.info("data: {}, {}; an epoch is {} of {} in {}", data_.name(), format_count(data_.size(), "sample"),
            format_count(plan_.steps_per_epoch(), "step"), format_count(plan_.samples_in(0), "sample"),
            format_count(plan_.micro_batches_in(0), "micro-batch"));
  if (plan_.dropped_samples() > 0) {
    log_.info("each epoch drops its last batch of {}", format_count(plan_.dropped_samples(), "sample"));
  }
  if (job_.train.reproducible) {
    log_.info("reproducible on any rank count, with {} and train.threads={} train.global_batch={} train.micro_batch={}",
              hardware_kind(world_.devices.device()), job_.compute_threads(world_), plan_.global_batch(),
              job_.train.micro_batch);
    if (!world_.devices.device().is_gpu() && job_.compute_threads(world_) < world_.cores())
      log_.warn("rank 0 has {} cores; more ranks would use them, or train.threads in a new run", world_.cores());
  }
  if (job_.train.sync_batch_norm) {
    log_.info("batch norm covers the global batch");
    warn_of_imbalance(log_, plan_.samples_in(0), "sample", 1, world_.comm.size());
  } else {
    warn_of_imbalance(log_, plan_.micro_batches_in(0), "micro-batch", job_.train.micro_batch, world_.comm.size());
  }
}

}  // namespace lockstep
