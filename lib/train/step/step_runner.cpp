#include "lib/train/step/step_runner.h"

#include "lib/comm/all_reduce_method.h"
#include "lib/core/clock.h"
#include "lib/core/pulse.h"
#include "lib/core/text.h"
#include "lib/core/timeline.h"
#include "lib/core/version.h"
#include "lib/device/precision.h"
#include "lib/ops/packed_weights.h"
#include "lib/train/compat/accumulate.h"
#include "lib/train/precision_choice.h"
#include "lib/train/sample_classes.h"
#include "lib/train/step/batch_sizes.h"
#include "lib/train/step/generator.h"
#include "lib/train/step/step.h"
#include "lib/train/step/user_model_notes.h"
#include "lib/train/threads.h"

namespace lockstep {
namespace {

void warn_of_imbalance(Log& log, const BatchPlan& plan, int64_t pieces, const char* noun, int64_t samples_each,
                       int ranks) {
  if (pieces % ranks == 0) return;
  const std::string what = pieces < ranks ? fmt::format("{} of them idle", ranks - pieces) : "them unevenly loaded";
  if (plan.samples_in(0) < plan.global_batch()) {
    return log.warn(
        "a step has {} for {} ranks, which leaves {}, because an epoch has only {}; use a rank count that divides {}",
        format_count(pieces, noun), ranks, what, format_count(plan.samples_in(0), "sample"), pieces);
  }
  log.warn(
      "a step has {} for {} ranks, which leaves {}; train.global_batch={} would fit, as would a rank count that "
      "divides {}",
      format_count(pieces, noun), ranks, what, round_up(pieces, ranks) * samples_each, pieces);
}

ReplicaOptions replica_options(const RunSettings& settings, World& world, Communicator& comm) {
  Communicator* for_norms = nullptr;
  if (settings.train.sync_batch_norm && comm.size() > 1)
    for_norms = world.devices.device().is_gpu() ? &comm : &world.devices.express();
  return {settings.optimizer,
          settings.train.clip_norm,
          static_cast<int64_t>(settings.train.bucket_mib * (1 << 20)),
          settings.train.precision == "fp16" ? std::optional(settings.train.loss_scale) : std::nullopt,
          for_norms,
          settings.train.reproducible ? SumOrder::fixed : SumOrder::any,
          settings.train.ema_decay};
}

}  // namespace

StepRunner::StepRunner(const RunSettings& settings, FamilyModel& model, const Reader& data, World& world,
                       Communicator& comm, Log& log)
    : settings_(settings),
      model_(model),
      data_(data),
      world_(world),
      comm_(comm),
      log_(log),
      plan_(plan_batches(settings, data, world.comm.size())),
      schedule_{settings.schedule, settings.optimizer.peak_rate(plan_.global_batch()), plan_.steps_per_epoch(),
                settings.train.steps.value_or(settings.train.epochs * plan_.steps_per_epoch())},
      frozen_(settings.frozen.apply(model.module())),
      replica_(model.module(), model.loss_layout(), replica_options(settings, world, comm), comm),
      uploader_(world.devices.device()) {
  model.check(data);
  plan_.set_total_steps(schedule_.total_steps);
  if (settings.train.balanced_sampling)
    plan_.balance(list_samples_by_class(data, "train.balanced_sampling", world.comm));
  if (settings.train.sync_batch_norm) require_synchronisable_norms(model.module());
  if (settings.train.reproducible) {
    require_agreement(world.comm, {{"the kind of hardware", rounding_hardware(settings, world.devices.device())}},
                      "train.reproducible needs the same kind on all ranks");
  }
  // Over TCP, a second all-reduce in each step can take longer than the work that it saves.
  if (!is_mpi_over_tcp()) replica_.optimizer().share_work(comm);
  if (!world.devices.device().is_gpu()) return;
  const auto lowered_type = Precision::named(settings.train.precision, world.devices.device().id().type()).lowered;
  if (lowered_type && settings.train.tuned_kernels)
    replica_.optimizer().also_write(lowered_.emplace(replica_.parameters(), *lowered_type).values());
  if (!why_no_graph())
    graph_.emplace([this](const StepInput& input) { compute(input); }, plan_.samples_in(0), world, log);
}

std::optional<std::string> StepRunner::why_no_graph() const {
  if (!settings_.train.graph) return "train.graph is false";
  if (settings_.train.reproducible) return "train.reproducible is true";
  if (auto reason = why_model_cannot_replay(model_.module())) return reason;
  if (!replica_.layout().replayable) return "this family's operations depend on the data, not only on its shapes";
  if (!comm_.can_be_captured()) return "train.transport=mpi makes the host wait for the GPU";
  return std::nullopt;
}

void StepRunner::seek(Span steps) {
  step_ = steps.begin;
  const int workers = loader_threads(settings_, world_);
  // A step takes all its micro-batches at once, because the first backward pass needs the counts of all of them.
  const int64_t per_step = divide_up(plan_.micro_batches_in(0), world_.comm.size());
  loader_.emplace(
      training_source(plan_, steps, world_.comm.rank(), world_.comm.size()),
      [this](const Draws& draws) { return model_.make_batch(data_, draws); }, workers, per_step + workers);
}

std::vector<Batch> StepRunner::wait_for_batches(pulse::Pace pace) {
  const Stopwatch stopwatch;
  std::vector<Batch> batches(share_of(plan_.micro_batches_in(step_), world_.comm.rank(), world_.comm.size()).size());
  for (Batch& batch : batches) {
    pulse::enter({"waiting for data", step_}, pace);
    const timeline::Scope waiting("data");
    batch = loader_.value().next().value();
    spent_.samples += batch.samples;
    spent_.loading += batch.seconds_making;
  }
  spent_.data += stopwatch.seconds();
  return batches;
}

void StepRunner::take_step() try {
  const timeline::Scope scope("step");
  const Stopwatch stopwatch;
  const double waited_before = pulse::read().seconds_waited;
  const Optimizer::SharedTime shared_before = replica_.optimizer().shared_time();
  // The first step gets the longer timeout, because it fills the loader and cuDNN may time its algorithms.
  const bool is_first = spent_.total == 0;
  const pulse::Pace pace = is_first ? pulse::Pace::slow : pulse::Pace::brisk;
  std::vector<Batch> batches = wait_for_batches(pace);

  pulse::enter({"computing", step_}, pace);
  StepInput input =
      replica_.make_input(step_, plan_.samples_in(step_), std::move(batches), schedule_.rate(step_), world_.comm);
  input.momentum = schedule_.momentum(step_);
  input.micro_batches = plan_.micro_batches_in(step_);
  if (graph_ && graph_->may_replay(input) && replica_.layout().pads_batches)
    input.size_class = size_classes_.pad(input.batches, world_.comm, step_);
  uploader_.send(input.tensors());
  if (lowered_) lowered_->refresh();
  if (input.momentum && world_.devices.device().is_gpu()) replica_.optimizer().upload_momentum(*input.momentum);
  if (graph_) {
    graph_->run(input);
  } else {
    compute(input);
  }
  check_use_of_generator(input.batches);
  if (is_first) warn_of_dropped_outputs(model_.module(), log_);
  ++step_;
  const Optimizer::SharedTime shared = replica_.optimizer().shared_time();
  spent_.shared_work += shared.total - shared_before.total;
  spent_.waiting += pulse::read().seconds_waited - waited_before - (shared.waiting - shared_before.waiting);
  spent_.total += stopwatch.seconds();
} catch (const c10::OutOfMemoryError&) {
  explain_lack_of_memory();
  throw;
} catch (const OutOfHostMemory&) {
  explain_lack_of_memory();
  throw;
}

// With synchronised batch norm, the usual advice of a smaller micro-batch would not help.
void StepRunner::explain_lack_of_memory() const {
  if (!settings_.train.sync_batch_norm) return;
  const int ranks = world_.comm.size();
  fail(
      "out of memory: with train.sync_batch_norm, train.global_batch={} on {} puts {} on each rank at once; lower "
      "train.global_batch or use more ranks",
      plan_.global_batch(), format_count(ranks, "rank"),
      format_count(divide_up(plan_.global_batch(), ranks), "sample"));
}

void StepRunner::compute(const StepInput& input) {
  std::optional<ops::KeepPackedWeights> between_micro_batches;
  if (input.batches.size() > 1) between_micro_batches.emplace();
  const auto in_16_bits = lowered_ ? lowered_->use() : nullptr;
  if (model_.needs_accumulate()) {
    step_through_accumulate(model_, replica_, input);
  } else {
    training_step(model_, replica_, input);
  }
}

// A replayed graph cannot seed the generator again for each micro-batch. With synchronised batch norm, a micro-batch is
// one rank's share of the batch, so its seed depends on the rank count.
void StepRunner::check_use_of_generator(const std::vector<Batch>& batches) {
  if (generator_checks_left_ == 0 || (!graph_ && !settings_.train.sync_batch_norm)) return;
  --generator_checks_left_;
  const bool was_used_here = !batches.empty() && was_generator_used(batches.back(), world_.devices.device().id());
  if (!on_any_rank(world_.comm, was_used_here, {"checking the use of random numbers", step_})) return;
  generator_checks_left_ = 0;
  if (graph_) {
    graph_.reset();
    log_.info(
        "steps run eagerly, without a CUDA graph: the model draws from LibTorch's random generator, which "
        "lockstep::nn::Dropout would avoid");
  }
  if (settings_.train.sync_batch_norm) {
    log_.warn(
        "the model draws from LibTorch's random generator, so with train.sync_batch_norm its random numbers depend on "
        "the rank count; those of lockstep::nn::Dropout do not");
  }
}

void StepRunner::describe_ranks() const {
  const int ranks = world_.comm.size();
  log_.info("Lockstep {} ({}): {} on {}; rank 0 has {} and {}", version(), commit(), format_count(ranks, "rank"),
            format_count(world_.topology.hosts(), "host"),
            format_count(compute_threads(settings_, world_), "compute thread"),
            format_count(loader_threads(settings_, world_), "loader thread"));
  for (const std::string& line : world_.topology.describe(world_.devices.cards())) log_.info("  {}", line);
  for (const std::string& line : world_.topology.warnings()) log_.warn("{}", line);
  if (world_.devices.device().is_gpu()) log_.info("GPUs: {}, {}", gpu::toolkit().value(), comm_.name());
}

void StepRunner::describe_updates() const {
  if (!frozen_.empty()) log_.info("  {}", frozen_);
  for (const std::string& line : replica_.describe_optimizer()) log_.info("  {}", line);
  const int64_t steps = schedule_.total_steps;
  if (schedule_.warmup_steps() > steps) {
    log_.warn("the warm-up takes {}, but the run has only {}, so the learning rate never reaches its peak",
              format_count(schedule_.warmup_steps(), "step"), format_count(steps));
  }
  if (const double share = std::pow(settings_.train.ema_decay, steps); share > 0.05) {
    log_.warn("after all {}, {:.0f} % of the moving average will still be the first weights; lower train.ema_decay",
              format_count(steps, "step"), 100 * share);
  }
}

void StepRunner::describe() const {
  describe_ranks();
  if (world_.devices.device().is_gpu()) {
    if (const auto reason = why_no_graph()) log_.info("steps run eagerly, without a CUDA graph: {}", *reason);
  }
  describe_precision(settings_, world_.devices.device(), log_);

  int64_t parameters = 0;
  std::set<const c10::TensorImpl*> counted;  // Tied weights count once.
  for (const at::Tensor& parameter : model_.module().parameters())
    parameters += counted.insert(parameter.unsafeGetTensorImpl()).second ? parameter.numel() : 0;
  log_.info("model: {}, {}, {}", settings_.family->model_name(), format_count(parameters, "parameter"),
            settings_.train.precision);
  describe_exported_model(model_.module(), log_);
  describe_updates();
  log_.info("data: {}, {}; an epoch is {} of {} in {}", data_.name(), format_count(data_.size(), "sample"),
            format_count(plan_.steps_per_epoch(), "step"), format_count(plan_.samples_in(0), "sample"),
            format_count(plan_.micro_batches_in(0), "micro-batch"));
  if (plan_.dropped_samples() > 0) {
    log_.info("each epoch drops its last batch of {}", format_count(plan_.dropped_samples(), "sample"));
  }
  if (settings_.train.reproducible) {
    log_.info("reproducible on any rank count, with {} and train.threads={} train.global_batch={} train.micro_batch={}",
              rounding_hardware(settings_, world_.devices.device()), compute_threads(settings_, world_),
              plan_.global_batch(), settings_.train.micro_batch);
    if (!world_.devices.device().is_gpu() && compute_threads(settings_, world_) < world_.cores())
      log_.warn("rank 0 has {} cores but does not use them all; start more ranks, or raise train.threads in a new run",
                world_.cores());
  }
  if (settings_.train.sync_batch_norm) {
    log_.info("batch norm covers the global batch");
    warn_of_imbalance(log_, plan_, plan_.samples_in(0), "sample", 1, world_.comm.size());
  } else {
    warn_of_imbalance(log_, plan_, plan_.micro_batches_in(0), "micro-batch", settings_.train.micro_batch,
                      world_.comm.size());
  }
}

}  // namespace lockstep
