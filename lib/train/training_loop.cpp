#include "lib/train/training_loop.h"

#include <fmt/ranges.h>

#include <cmath>

#include "lib/core/outcome.h"
#include "lib/core/process.h"
#include "lib/core/pulse.h"
#include "lib/core/text.h"
#include "lib/core/version.h"
#include "lib/train/checkpoint/torch_checkpoint.h"
#include "lib/train/health/fault_report.h"
#include "lib/train/health/replica_check.h"
#include "lib/train/validation.h"

namespace lockstep {
namespace {

bool is_due(int64_t count, int64_t every) { return every > 0 && count % every == 0; }

/// Fixes validate.best_by if it is open.
ScoreLayout::Ranking choose_ranking(ValidateSettings& settings, const ScoreLayout& layout) {
  if (settings.best_by.empty()) settings.best_by = layout.rankings.at(0).score;
  std::vector<std::string> names;
  for (const ScoreLayout::Ranking& ranking : layout.rankings) {
    if (ranking.score == settings.best_by) return ranking;
    names.push_back(ranking.score);
  }
  bad_input("validate.best_by is '{}', but must be one of {}", settings.best_by, fmt::join(names, ", "));
}

}  // namespace

TrainingLoop::TrainingLoop(RunSettings& job, const Reader& data, const Reader* val, RunPaths paths, RunFolder* folder,
                           World& world, Log& log)
    : job_(job),
      data_(data),
      val_(val),
      paths_(std::move(paths)),
      folder_(folder),
      world_(world),
      log_(log),
      loop_(job.make_loop(data.description(), world)),
      trainer_(job, *loop_, data, world, world.devices.comm(), log),
      ranking_(choose_ranking(job.validate, loop_->score_layout())),
      state_{.train_hash = data.content_hash(),
             .val_hash = val != nullptr ? val->content_hash() : "",
             .data = data.description().to_json(),
             .hardware = hardware_kind(world.devices.device())},
      training_log_(trainer_, state_, folder, world.devices.device()),
      health_(world.devices.device()),
      stop_requests_(job.train, paths_.stop_file(), world) {
  if (val != nullptr) loop_->check(*val);
  // Transforms that do not fit the data must show now, not after the first epoch, when the settings are fixed.
  if (folder == nullptr) return;
  loop_->make_batch(data, plan().draws(0, 0));
  if (val != nullptr)
    loop_->make_batch(*val, validation_draws(val->size(), job.validation_batch(loop_->score_layout()), 0));
}

void TrainingLoop::continue_from(EarlierRun earlier, bool allow_change) {
  changes_ = earlier.check_same(job_, state_, paths_, allow_change);
  if (earlier.of_script) {
    earlier.checkpoint =
        import_torch_checkpoint(*earlier.of_script,
                                {loop_->model(), trainer_.replica().optimizer_state(), state_, plan().steps_per_epoch(),
                                 job_.checkpoint.first_epoch, ranking_.score},
                                earlier.source);
    earlier.of_script.reset();
  }
  if (earlier.checkpoint) {
    // The position in the data is the step, so an epoch must keep its steps.
    if (const int64_t before =
            make_batch_plan(earlier.job ? *earlier.job : job_, data_, world_.comm.size()).steps_per_epoch();
        before != plan().steps_per_epoch()) {
      bad_input("an epoch would have {} steps, but had {}: {}", plan().steps_per_epoch(), before,
                fmt::join(changes_, "; "));
    }
    restore(*earlier.checkpoint, earlier.source);
    if (state_.step > total_steps())
      bad_input("{} is from step {}, but the run would end at step {}", earlier.source.string(), state_.step,
                total_steps());
  } else {
    for (const std::string& line : loop_->load_pretrained()) log_.info("{}", line);
  }
  for (const std::string& change : changes_) state_.changes.push_back({{"step", state_.step}, {"change", change}});
  earlier.checkpoint.reset();
  earlier_ = std::move(earlier);
  barrier(world_.comm, {"loading weights"});  // So that nothing is written if a rank found a fault.
}

void TrainingLoop::restore(Checkpoint& checkpoint, const Path& path) {
  copy_by_key(checkpoint.model, model_state(loop_->model()), path);
  if (const auto& scale = trainer_.replica().loss_scale()) checkpoint.optimizer.merge(scale->state());  // If it is new.
  copy_by_key(checkpoint.optimizer, trainer_.replica().optimizer_state(), path);
  checkpoint.state.val_hash = state_.val_hash;
  checkpoint.state.hardware = state_.hardware;
  state_ = checkpoint.state;
}

ExitStatus TrainingLoop::run() {
  if (earlier_.finished && has_taken_all_steps()) {
    log_.info("{} has already finished its {}  {}", paths_.folder.string(), format_count(state_.step, "step"),
              format_scores(state_.val));
    return ExitStatus::finished;
  }
  // A pause that was reached before is not taken again, so the same command line goes on.
  const int64_t pause = job_.train.stop_after_steps.value_or(total_steps());
  const int64_t end = pause > state_.step || earlier_.source.empty() ? std::min(pause, total_steps()) : total_steps();
  trainer_.seek({state_.step, end});
  training_log_.begin();
  open_folder();

  progress_.emplace(log_, "training", plan().samples_before(total_steps()), plan().samples_before(state_.step));
  // The clock does not cut this one short again, or a validation that is longer than the limit would never end.
  if (state_.owes_validation) validate_and_save(/*heeds_clock=*/false);
  while (state_.step < end && !stop_) {
    const double seconds = take_step();
    after_step(seconds, state_.step == end);
  }
  progress_.reset();
  return conclude();
}

void TrainingLoop::open_folder() {
  const bool is_imported = !earlier_.source.empty() && earlier_.source == job_.checkpoint.resume_from;
  if (folder_ != nullptr) {
    folder_->open(job_.schema().to_yaml(), state_.step, log_, world_.alarm, state_.owes_validation);
    if (!earlier_.damage.empty()) folder_->fall_back_to(earlier_.source);
    writer_.emplace(*folder_, job_.checkpoint.keep);
  }
  const std::string holder =
      broadcast_bytes(world_.comm, folder_ != nullptr ? folder_->holder() : "", {"opening the run"});
  if (folder_ == nullptr) {
    // If rank 0 has fallen silent, another has the last word, unless a new job has the folder by then.
    world_.alarm.set_witness([paths = paths_, holder](ExitStatus status, const std::string& message) {
      if (exists(paths.summary()) && FolderLock::holder_of(paths.claim()) == holder)
        record_failure(paths, status, message, /*overrules=*/false);
    });
  }
  trainer_.describe();
  if (val_ == nullptr)
    log_.warn("{} has no split 'val', so nothing is validated; {}", job_.data.path,
              state_.data["attributes"].contains("folds") ? "data.fold holds out a part of it"
                                                          : "data.val_split names another");
  if (!earlier_.damage.empty())
    log_.warn("{}. FALLING BACK to {}; the steps after {} are taken again", earlier_.damage, earlier_.source.string(),
              state_.step);
  for (const std::string& change : changes_) log_.warn("changed after step {}: {}", state_.step, change);
  if (!earlier_.source.empty()) log_.info("resuming after step {} of {}", state_.step, total_steps());

  // What the folder says from now on must have a checkpoint behind it.
  if (is_imported || !changes_.empty() || (job_.train.stop_after_steps == 0 && earlier_.source.empty())) {
    save({});
  } else if (folder_ != nullptr) {
    Json running = summary("running");
    running["weights_hash"] = weights_hash(model_state(loop_->model()));
    folder_->write_summary(running);
  }
}

double TrainingLoop::take_step() {
  const Stopwatch stopwatch;
  const TimeSpent before = trainer_.time_spent();
  trainer_.take_step();
  const TimeSpent spent = trainer_.time_spent() - before;
  state_.seconds["computing"] += spent.computing();
  state_.seconds["waiting for data"] += spent.data;
  state_.seconds["waiting for other ranks"] += spent.waiting;
  training_log_.add_step();
  health_.send(state_.step, trainer_.replica().health());
  state_.step = trainer_.step();
  state_.train_seconds += stopwatch.seconds();
  progress_.value().update(plan().samples_before(state_.step));
  return stopwatch.seconds();
}

void TrainingLoop::examine_steps(bool all) {
  if (all) {  // The steps that a GPU still has queued count as training, not as whatever comes next.
    const Stopwatch stopwatch;
    world_.devices.device().wait_until_idle();
    state_.train_seconds += stopwatch.seconds();
    state_.seconds["computing"] += stopwatch.seconds();
  }
  while (const auto health = health_.take(all)) {
    if (health->values[0].item<float>() == 0) {
      state_.skips_in_a_row = 0;
      continue;
    }
    pulse::enter({"looking for faulty samples", health->step}, pulse::Pace::slow);
    const std::string fault = describe_fault(health->step, health->values, *loop_, data_, plan(), world_.comm);
    ++state_.skipped_steps;
    --state_.unlogged_steps;
    const bool skips = job_.train.on_non_finite == "skip";
    if (skips && ++state_.skips_in_a_row <= job_.train.max_skips_in_a_row) {
      log_.warn("{}. All ranks skip that step", fault);
      continue;
    }
    if (writer_) writer_->wait();
    barrier(world_.comm, {"saving", health->step});
    record_outcome("diverged");
    fail("{}. Nothing of it was saved. {}; or pass --allow-change with a lower optimizer.lr or a train.clip_norm{}",
         fault,
         skips ? format_count(job_.train.max_skips_in_a_row, "step") + " before it were skipped too. Mend the data"
               : "Mend the data, or set train.on_non_finite=skip",
         job_.train.precision == "fp16" ? ", or in bf16, which has the range of fp32" : "");
  }
}

bool TrainingLoop::is_due_by_epochs(int64_t every) const {
  return is_due(state_.step, plan().steps_per_epoch()) && is_due(training_log_.epoch(), every);
}

void TrainingLoop::after_step(double seconds, bool is_last) {
  if (writer_) writer_->check();
  const double minutes = job_.checkpoint.every_minutes;
  const StopRequests::Result vote = stop_requests_.vote(
      state_.step - 1, seconds, /*wants_to_save=*/minutes > 0 && since_saved_.seconds() >= 60 * minutes);
  stop_ = vote.stop;

  const bool logs = is_due(state_.step, job_.train.log_every) || has_taken_all_steps();
  const bool compares = is_due(state_.step, job_.train.compare_every_steps) || is_last;
  state_.owes_validation = has_taken_all_steps() || (is_due_by_epochs(job_.validate.every_epochs) &&
                                                     training_log_.epoch() >= job_.validate.start_epoch);
  const bool saves = state_.owes_validation || is_last || stop_ || vote.saves ||
                     is_due(state_.step, job_.checkpoint.every_steps) ||
                     is_due_by_epochs(job_.checkpoint.archive_every_epochs);
  examine_steps(/*all=*/logs || saves);
  if (compares || state_.owes_validation || vote.saves) {
    const at::Tensor& weights = trainer_.replica().parameters().values();
    // Only at fixed steps, so that a pause changes no bits.
    if (!compare_replicas(weights, state_.step, job_, world_) && compares)
      world_.devices.comm().broadcast(weights, {"sharing the weights", state_.step - 1}).wait();
  }
  if (logs) {
    training_log_.write_line(progress_.value());
    if (const auto warning = stragglers_.update(trainer_.time_spent(), world_)) log_.warn("{}", *warning);
  }
  if (saves) validate_and_save(/*heeds_clock=*/true);
}

void TrainingLoop::validate_and_save(bool heeds_clock) {
  RunFolder::Occasion occasion;
  if (val_ == nullptr) state_.owes_validation = false;
  if (state_.owes_validation && !stop_) {
    pulse::enter({"validating", state_.step - 1}, pulse::Pace::slow);
    trainer_.make_room();
    const Stopwatch validating;
    const auto scores = validate_unless([&] { return stop_requests_.is_coming(heeds_clock); }, *loop_, *val_, job_,
                                        world_, log_, /*interim=*/!has_taken_all_steps());
    state_.seconds["validation"] += validating.seconds();
    state_.validations_cut = scores ? 0 : state_.validations_cut + 1;
    if (scores) {
      state_.val = *scores;
      state_.val_details = state_.val.value(kScoreDetails, Json());
      state_.val.erase(kScoreDetails);
      state_.owes_validation = false;
      occasion.is_best = rank_scores();
    }
    stop_ = stop_requests_.vote(state_.step - 1, 0, /*wants_to_save=*/false).stop;
  }
  if (is_due_by_epochs(job_.checkpoint.archive_every_epochs)) occasion.archive_epoch = training_log_.epoch();
  save(occasion);
}

/// Logs them, and returns whether they are the best so far.
bool TrainingLoop::rank_scores() {
  const double score = state_.val.at(ranking_.score);
  const double sign = ranking_.higher_is_better ? 1 : -1;
  const bool is_best =
      std::isfinite(score) && (state_.best.is_null() || sign * score > sign * state_.best["value"].get<double>());
  if (is_best) state_.best = {{"step", state_.step}, {"score", ranking_.score}, {"value", score}};

  training_log_.add_scores(state_.val);
  log_.info("validation after step {} (epoch {}), {}: {}{}", state_.step, training_log_.epoch(),
            format_count(val_->size(), "sample"), format_scores(state_.val), is_best ? "  (best)" : "");
  for (const std::string& detail : format_details(state_.val, val_->description().attributes))
    log_.info("  {}", detail);
  return is_best;
}

void TrainingLoop::save(const RunFolder::Occasion& occasion) {
  since_saved_.restart();
  if (!writer_) return;
  pulse::enter({"saving", state_.step - 1}, pulse::Pace::slow);
  training_log_.read_back();
  writer_->start({model_state(loop_->model()), trainer_.replica().optimizer_state(), job_.schema().to_yaml(), state_},
                 occasion, summary("running"));
  save_stall_seconds_ += since_saved_.seconds();
  state_.seconds["saving"] += since_saved_.seconds();
}

Json TrainingLoop::summary(const char* status) const {
  const Device& device = world_.devices.device();
  return {{"status", status},
          {"step", state_.step},
          {"total_steps", total_steps()},
          {"ranks", world_.comm.size()},
          {"device", device.is_gpu() ? device.card().name : "cpu"},
          {"replayed_steps", trainer_.replayed_steps()},
          {"peak_gpu_memory_bytes", device.peak_memory_bytes()},
          {"commit", commit()},
          {"weights_hash", nullptr},
          {"samples_per_second",
           state_.step > 0 ? static_cast<double>(plan().samples_before(state_.step)) / state_.train_seconds : 0.0},
          {"train_seconds", state_.train_seconds},
          {"save_stall_seconds", save_stall_seconds_},
          {"non_finite_steps", state_.skipped_steps},
          {"changes", state_.changes},
          {"seconds", state_.seconds},
          {"class_names", state_.data["attributes"].value("class_names", Json::array())},
          {"val", state_.val},
          {"val_details", state_.val_details},
          {"best", state_.best}};
}

ExitStatus TrainingLoop::conclude() {
  const bool is_finished = has_taken_all_steps() && !state_.owes_validation;
  const ExitStatus status = is_finished ? ExitStatus::finished : ExitStatus::paused;
  if (!writer_) return status;
  pulse::enter({"saving", state_.step - 1}, pulse::Pace::slow);
  writer_->wait();
  Json last = summary(name_of(status));
  last["weights_hash"] = weights_hash(model_state(loop_->model()));
  if (!is_finished) last["reason"] = stop_ ? stop_->reason : "train.stop_after_steps is reached";
  folder_->write_summary(last);
  if (stop_ && stop_->is_by_file) {
    remove(paths_.stop_file());
    if (!is_finished) record_outcome("stopped");
  }

  if (constexpr int64_t kMostCuts = 3; state_.validations_cut >= kMostCuts) {
    log_.warn(
        "this validation has been cut short {} times, so the job script does not start it again; give the job more "
        "time or ranks",
        state_.validations_cut);
    record_outcome("stopped");
  }

  if (is_finished) {
    const int64_t on_gpu = world_.devices.device().peak_memory_bytes();
    log_.info("finished {} in {} of training, {}; peak memory {} on rank 0{}", format_count(state_.step, "step"),
              format_duration(state_.train_seconds), format_rate(last["samples_per_second"]),
              format_bytes(peak_memory_bytes()),
              on_gpu > 0 ? fmt::format(", and {} on its GPU", format_bytes(on_gpu)) : "");
  } else {
    log_.info("paused after step {} of {}{}, because {}; run this again to go on", state_.step, total_steps(),
              state_.owes_validation ? ", with its validation still to do" : "", last["reason"].get<std::string>());
  }
  return status;
}

}  // namespace lockstep
