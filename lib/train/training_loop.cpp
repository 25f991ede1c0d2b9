#include "lib/train/training_loop.h"

#include <fmt/ranges.h>
#include "lib/comm/all_reduce_method.h"
#include "lib/train/shared_files.h"

#include <cmath>

#include "lib/core/outcome.h"
#include "lib/core/process.h"
#include "lib/core/pulse.h"
#include "lib/core/text.h"
#include "lib/core/version.h"
#include "lib/data/notice_log.h"
#include "lib/family/score_details.h"
#include "lib/train/checkpoint/resume.h"
#include "lib/train/checkpoint/starting_files.h"
#include "lib/train/early_stopping.h"
#include "lib/train/health/replica_check.h"
#include "lib/train/precision_choice.h"
#include "lib/train/validation.h"

namespace lockstep {
namespace {

ScoreLayout::Ranking find_metric(const std::string& name, const ScoreLayout& layout) {
  std::vector<std::string> names;
  for (const ScoreLayout::Ranking& ranking : layout.rankings) {
    if (ranking.score == name) return ranking;
    names.push_back(ranking.score);
  }
  bad_input("validate.best_by is '{}', but must be one of {}", name, fmt::join(names, ", "));
}

}  // namespace

ExitStatus TrainingLoop::run() {
  if (has_already_finished()) return ExitStatus::finished;
  begin();  // Starts the loader, opens the run folder, and continues a validation that a pause interrupted.
  while (state_.step < last_step_ && !stop_ && early_stop().empty()) {
    const double step_seconds = take_step();
    // The ranks vote, and set stop_ if any was asked to stop or if another such step would pass the time limit.
    const DueTasks due = agree_on_due_tasks(step_seconds);
    check_health(due);  // Throws if a loss or gradient was not finite, or if the ranks' weights differ.
    if (due.log) log_progress();
    if (due.log_epoch) training_log_.write_epoch(log_);
    if (due.validate) save_before_validation();
    const bool is_best = due.validate && validate(/*stops_at_time_limit=*/true);
    // A save is always due with a validation, a stop or the last step.
    if (due.save) save({.is_best = is_best, .archive_epoch = due.archive_epoch});
  }
  return finish();  // Waits for the last save, writes the summary, and returns "finished" or "paused".
}

TrainingLoop::TrainingLoop(const RunSettings& settings, FamilyModel& model, const Reader& data, const Reader* val,
                           RunPaths paths, RunFolder* folder, World& world, Log& log)
    : settings_(settings),
      model_(model),
      data_(data),
      val_(val),
      paths_(std::move(paths)),
      folder_(folder),
      world_(world),
      log_(log),
      steps_(settings, model, data, world, world.devices.comm(), log),
      best_by_(find_metric(settings.validate.best_by, model.score_layout())),
      state_{.train_hash = data.content_hash(),
             .val_hash = val != nullptr ? val->content_hash() : "",
             .data = data.description().to_json_with_legend(),
             .hardware = rounding_hardware(settings, world.devices.device())},
      training_log_(steps_, state_, folder, world.devices.device()),
      non_finite_(settings.train, model, data, plan(), world, log),
      stop_requests_(settings.train, paths_.stop_file(), world) {
  if (val != nullptr) model.check(*val);
  if (val == nullptr && (settings.validate.patience || settings.validate.target))
    bad_input("validate.patience and validate.target need validation data; set data.val_share=0.1 to hold some out");
  // Transforms that do not fit the data must fail now. After the first epoch, the run's settings could not be changed.
  if (folder == nullptr) return;
  model.make_batch(data, plan().draws(0, 0));
  if (val != nullptr) try_validation(model, *val, settings, world);
}

void TrainingLoop::resume_or_start(EarlierRun earlier, bool allow_change) {
  changes_ = earlier.check_same(settings_, state_, paths_, allow_change);
  const bool has_begun = folder_ != nullptr && folder_->holds() > RunFolder::Holds::settings;
  if (has_begun) require_same_starting_files(settings_, earlier, paths_.folder);
  if (earlier.checkpoint || earlier.of_script) {
    require_same_epoch_length(earlier, changes_, plan(), data_, world_.comm.size());
    restore_checkpoint(earlier, settings_, model_.module(), steps_, state_);
    if (!state_.all_reduce.empty()) keep_all_reduce_method(state_.all_reduce);
    if (!state_.all_reduce.empty() && state_.all_reduce != all_reduce_method())
      log_.info("the all-reduce changes from {} to {}, which may round differently", state_.all_reduce,
                all_reduce_method());
  } else {
    const auto read_once = share_files(settings_, "model.pretrained", world_.comm);
    for (const std::string& line : model_.load_pretrained()) log_.info("{}", line);
    steps_.replica().average().restart();
  }
  state_.all_reduce = all_reduce_method();
  if (folder_ != nullptr && !has_begun) state_.starting_files = hash_starting_files(settings_);
  log_notices(log_);
  for (const std::string& change : changes_) state_.changes.push_back({{"step", state_.step}, {"change", change}});
  earlier_ = std::move(earlier);
  best_at_start_ = BestAtStart::settle(state_, best_by_.score, is_imported() ? earlier_.source : Path(), world_.comm);
  barrier(world_.comm, {"loading weights"});  // Rank 0 must write nothing if another rank has found an error.
}

std::string TrainingLoop::early_stop() const {
  return reason_to_stop_early(settings_.validate, state_, best_by_.higher_is_better);
}

// A finished run is trained further only if its number of steps, its patience or its target has been raised.
bool TrainingLoop::has_already_finished() const {
  const Json& tidied = earlier_.finished_summary;
  const int64_t step = tidied.is_null() ? state_.step : tidied.value("step", state_.step);
  const bool has_stopped_early = tidied.is_null() ? !early_stop().empty() : tidied.contains("reason");
  if ((earlier_.finished || !tidied.is_null()) && (step >= total_steps() || has_stopped_early)) {
    log_.info("{} has already finished its {}  {}", paths_.folder.string(), format_count(step, "step"),
              format_scores(tidied.is_null() ? state_.val : tidied.value("val", Json())));
    for (size_t i = 0; earlier_.job && i < settings_.schema().settings().size(); ++i) {
      const Setting& setting = settings_.schema().settings()[i];
      if (setting.key().starts_with("validate.") && setting.value() != earlier_.job->schema().settings()[i].value())
        log_.info("the run had another {}; trainer eval can score it with this one", setting.key());
    }
    return true;
  }
  if (step > state_.step) {
    bad_input(
        "{} finished at step {}, but its last checkpoint has been deleted; to train on from step {}, choose another -o "
        "and set checkpoint.resume_from={}",
        paths_.folder.string(), step, state_.step, earlier_.source.string());
  }
  return false;
}

void TrainingLoop::begin() {
  // A resumed run that has already reached train.stop_after_steps ignores it, so the same command line finishes the
  // run.
  const int64_t pause = settings_.train.stop_after_steps.value_or(total_steps());
  last_step_ = pause > state_.step || earlier_.source.empty() ? std::min(pause, total_steps()) : total_steps();
  steps_.seek({state_.step, last_step_});
  training_log_.begin();
  open_folder();

  progress_.emplace(log_, "training", plan().samples_before(total_steps()), plan().samples_before(state_.step));
  if (state_.owes_validation) {
    // The time limit must not interrupt this validation again, or one that is longer than the limit would never end.
    const bool is_best = validate(/*stops_at_time_limit=*/false);
    save({is_best, due_tasks(/*save_was_requested=*/false).archive_epoch});
  }
}

void TrainingLoop::open_folder() {
  if (folder_ != nullptr) {
    folder_->open(settings_.schema().to_yaml(), state_.step, log_, world_.alarm, state_.owes_validation);
    if (!earlier_.damage.empty()) folder_->fall_back_to(earlier_.source);
    if (!best_at_start_.inherited.empty()) folder_->adopt_best(best_at_start_.inherited);
    if (!best_at_start_.former_metric.empty()) folder_->keep_best_by(best_at_start_.former_metric);
    writer_.emplace(*folder_, settings_.checkpoint.keep);
    writer_->allow_present_infinities(weights_to_keep());
    writer_->allow_present_infinities(steps_.replica().average().unaveraged_state());
  }
  const std::string holder =
      broadcast_bytes(world_.comm, folder_ != nullptr ? folder_->holder() : "", {"opening the run"});
  if (folder_ == nullptr) {
    // If rank 0 stops responding, another rank records the failure, unless a new job holds the folder's lock by then.
    world_.alarm.set_witness([paths = paths_, holder](ExitStatus status, const std::string& message) {
      if (exists(paths.summary()) && FolderLock::holder_of(paths.claim()) == holder)
        record_failure(paths, status, message, /*overrules=*/false);
    });
  }
  steps_.describe();
  if (val_ == nullptr)
    log_.warn("{} has no split 'val', so nothing is validated; {}", settings_.data.path,
              state_.data["attributes"].contains("folds") ? "set data.fold to hold out a part of the training data"
                                                          : "set data.val_share=0.1 to hold out a part of the training "
                                                            "data, or data.val_split to validate on another split");
  if (!earlier_.damage.empty())
    log_.warn("{}. FALLING BACK to {}; the steps after {} are taken again", earlier_.damage, earlier_.source.string(),
              state_.step);
  for (const std::string& change : changes_) log_.warn("changed after step {}: {}", state_.step, change);
  if (!earlier_.source.empty()) log_.info("resuming after step {} of {}", state_.step, total_steps());
  if (!best_at_start_.note.empty()) log_.warn("{}", best_at_start_.note);

  // The folder needs a checkpoint that matches the settings and the step that it records.
  if (is_imported() || !changes_.empty() || !best_at_start_.former_metric.empty() ||
      (settings_.train.stop_after_steps == 0 && earlier_.source.empty())) {
    save({.is_best = best_at_start_.is_resumed_one});
  } else if (folder_ != nullptr) {
    Json running = summary("running");
    running["weights_hash"] = weights_hash(weights_to_keep());
    folder_->write_summary(running);
  }
}

double TrainingLoop::take_step() {
  const Stopwatch stopwatch;
  const TimeSpent before = steps_.time_spent();
  steps_.take_step();
  const TimeSpent spent = steps_.time_spent() - before;
  state_.seconds["computing"] += spent.computing() + spent.shared_work;
  state_.seconds["waiting for data"] += spent.data;
  state_.seconds["waiting for other ranks"] += spent.waiting;
  training_log_.add_step();
  non_finite_.add_step(state_.step, steps_.replica().health());
  state_.step = steps_.step();
  state_.epoch = training_log_.epoch();
  state_.train_seconds += stopwatch.seconds();
  progress_.value().update(plan().samples_before(state_.step));
  return stopwatch.seconds();
}

DueTasks TrainingLoop::due_tasks(bool save_was_requested) const {
  return find_due_tasks(settings_, {state_.step, plan().steps_per_epoch(), total_steps(), last_step_},
                        save_was_requested);
}

DueTasks TrainingLoop::agree_on_due_tasks(double step_seconds) {
  if (writer_) writer_->check();
  const double minutes = settings_.checkpoint.every_minutes;
  const bool wants_to_save = minutes > 0 && since_saved_.seconds() >= 60 * minutes;
  const StopRequests::Result vote = stop_requests_.vote(state_.step - 1, step_seconds, wants_to_save);
  stop_ = vote.stop;
  const DueTasks due = due_tasks(vote.saves);
  state_.owes_validation = due.validate;
  return due;
}

void TrainingLoop::check_health(const DueTasks& due) {
  // Nothing is logged or saved before every step so far is known to be finite.
  const bool waits_for_gpu = due.log || due.log_epoch || due.save;
  if (waits_for_gpu) {  // The steps that the GPU still has queued count as training, not as whatever comes next.
    const Stopwatch stopwatch;
    world_.devices.device().wait_until_idle();
    state_.train_seconds += stopwatch.seconds();
    state_.seconds["computing"] += stopwatch.seconds();
  }
  non_finite_.check(waits_for_gpu, state_, /*before_failing=*/[this] {
    if (writer_) writer_->wait();
  });

  if (!due.compare) return;
  const at::Tensor& weights = steps_.replica().parameters().values();
  const bool is_one_kind = compare_model_states(model_.module(), weights, state_.step, settings_, world_);
  if (is_one_kind || !due.share_weights) return;
  world_.devices.comm().broadcast(weights, {"sharing the weights", state_.step - 1}).wait();
  torch::autograd::impl::bump_version(weights);  // So that LoweredCopy notices the write.
}

void TrainingLoop::log_progress() {
  training_log_.write_line(progress_.value());
  if (const auto warning = stragglers_.update(steps_.time_spent(), world_)) log_.warn("{}", *warning);
}

// A validation can take hours, and whatever ends the job meanwhile must not take the steps before it along.
void TrainingLoop::save_before_validation() {
  if (val_ == nullptr || stop_) return;
  save({});
  const Stopwatch stopwatch;
  if (writer_) writer_->wait();
  state_.seconds["saving"] += stopwatch.seconds();
}

uint64_t TrainingLoop::validation_identity() const {
  Json facts = {state_.step,
                has_taken_all_steps(),
                state_.val_hash,
                weights_hash(weights_to_keep()),
                settings_.validation_batch(model_.score_layout()),
                settings_.train.precision};
  for (const Setting& setting : settings_.schema().settings()) {
    if (setting.key().starts_with("validate.")) facts.push_back(setting.value());
  }
  return hash_json(facts);
}

ValidationProgress TrainingLoop::kept_validation() const {
  const bool has_file = folder_ != nullptr && exists(paths_.unfinished_validation());
  const std::string bytes =
      broadcast_bytes(world_.comm, has_file ? folder_->kept_validation(validation_identity()) : "", {"validation"});
  ValidationProgress kept;
  if (!bytes.empty()) kept.add(bytes);
  if (!kept.batches.empty())
    log_.info("continuing the validation, with {} already scored", format_count(std::ssize(kept.batches), "batch"));
  return kept;
}

bool TrainingLoop::validate(bool stops_at_time_limit) {
  if (val_ == nullptr) state_.owes_validation = false;
  if (val_ == nullptr || stop_) return false;
  pulse::enter({"validating", state_.step - 1}, pulse::Pace::slow);
  steps_.make_room();
  const Stopwatch stopwatch;
  const uint64_t identity = validation_identity();
  ValidationControl control{.interim = !has_taken_all_steps(),
                            .gives_up = [&] { return stop_requests_.is_coming(stops_at_time_limit); },
                            .earlier = kept_validation()};
  control.keep = [&](const ValidationProgress& progress) {
    if (progress.batches.size() > control.earlier.batches.size()) state_.validations_cut = 0;
    if (folder_ != nullptr) folder_->keep_validation(identity, progress.to_bytes());
  };
  if (settings_.checkpoint.every_minutes > 0) control.keep_every_seconds = 60 * settings_.checkpoint.every_minutes;
  ++state_.validations_cut;
  const std::optional<MetricTotals> totals = [&] {
    const WeightAverage::Applied averaged(steps_.replica().average());
    return score_split(model_, *val_, settings_, world_, log_, control);
  }();
  state_.seconds["validation"] += stopwatch.seconds();
  const bool is_best = totals && record_metrics(summarise_split(model_, *totals, *val_, world_.comm));
  stop_ = stop_requests_.vote(state_.step - 1, 0, /*wants_to_save=*/false).stop;
  return is_best;
}

/// Stores and logs the metrics of a complete validation, and returns whether they are the best so far.
bool TrainingLoop::record_metrics(const Json& metrics) {
  state_.owes_validation = false;
  state_.validations_cut = 0;
  state_.val = metrics;
  state_.val_details = state_.val.value(kScoreDetails, Json());
  state_.val.erase(kScoreDetails);

  const double value = state_.val.at(best_by_.score);
  const double sign = best_by_.higher_is_better ? 1 : -1;
  // An argmax turns NaN into a class, so a score can be finite when the outputs are not. The loss cannot.
  const bool has_finite_outputs = std::isfinite(state_.val.value("loss", 0.0));
  const bool is_best = has_finite_outputs && std::isfinite(value) &&
                       (state_.best.is_null() || sign * value > sign * state_.best["value"].get<double>());
  state_.validations_since_best = is_best ? 0 : state_.validations_since_best + 1;
  if (is_best) {
    state_.seconds_to_best = 0;
    for (const auto& [activity, seconds] : state_.seconds) state_.seconds_to_best += seconds;
    state_.best = {{"step", state_.step}, {"score", best_by_.score}, {"value", value}};
    state_.best_val = with_details_on_top(metrics);
  }

  training_log_.add_scores(state_.val, state_.val_details, data_.description().readable_class_names());
  log_.info("validation after step {} (epoch {}), {}: {}{}", state_.step, training_log_.epoch(),
            format_count(val_->size(), "sample"), format_scores(state_.val), is_best ? "  (best)" : "");
  for (const std::string& detail :
       format_details(state_.val, {{"class_names", data_.description().readable_class_names()}}))
    log_.info("  {}", detail);
  if (!has_finite_outputs) {
    log_.warn(
        "the model's outputs are not finite, so these scores mean nothing and this checkpoint cannot be the best; a "
        "lower optimizer.lr may help");
  }
  return is_best;
}

void TrainingLoop::save(const RunFolder::Occasion& occasion) {
  since_saved_.restart();
  if (!writer_) return;
  pulse::enter({"saving", state_.step - 1}, pulse::Pace::slow);
  training_log_.read_back();
  writer_->start({weights_to_keep(), steps_.replica().optimizer_state(), settings_.schema().to_yaml(), state_,
                  graph_for_checkpoints(model_.module())},
                 occasion, summary("running"));
  save_stall_seconds_ += since_saved_.seconds();
  state_.seconds["saving"] += since_saved_.seconds();
}

Json TrainingLoop::summary(const char* status) const {
  const Device& device = world_.devices.device();
  const bool is_on_target = has_reached_target(settings_.validate, state_, best_by_.higher_is_better);
  return {{"status", status},
          {"step", state_.step},
          {"total_steps", total_steps()},
          {"ranks", world_.comm.size()},
          {"device", device.is_gpu() ? device.card().name : "cpu"},
          {"all_reduce", all_reduce_method(world_.devices.comm())},
          {"replayed_steps", steps_.replayed_steps()},
          {"peak_gpu_memory_bytes", device.peak_memory_bytes()},
          {"commit", commit()},
          {"weights_hash", nullptr},
          {"samples_per_second",
           state_.step > 0 ? static_cast<double>(plan().samples_before(state_.step)) / state_.train_seconds : 0.0},
          {"train_seconds", state_.train_seconds},
          {"seconds_to_target", is_on_target ? Json(state_.seconds_to_best) : Json()},
          {"save_stall_seconds", save_stall_seconds_},
          {"non_finite_steps", state_.skipped_steps},
          {"changes", state_.changes},
          {"seconds", state_.seconds},
          {"class_names", state_.data["attributes"].value("class_names", Json::array())},
          {"val", state_.val},
          {"val_details", state_.val_details},
          {"best", state_.best},
          {"best_val", state_.best_val},
          {"higher_is_better", best_by_.higher_is_better},
          {"val_hash", state_.val_hash},
          {"readable_class_names", data_.description().readable_class_names()}};
}

ExitStatus TrainingLoop::finish() {
  progress_.reset();
  const std::string early = early_stop();
  const bool is_finished = (has_taken_all_steps() || !early.empty()) && !state_.owes_validation;
  const ExitStatus status = is_finished ? ExitStatus::finished : ExitStatus::paused;
  if (!writer_) return status;
  pulse::enter({"saving", state_.step - 1}, pulse::Pace::slow);
  writer_->wait();
  Json last = summary(name_of(status));
  last["weights_hash"] = weights_hash(weights_to_keep());
  if (!is_finished) last["reason"] = stop_ ? stop_->reason : "train.stop_after_steps is reached";
  if (is_finished && !has_taken_all_steps()) last["reason"] = early;
  folder_->write_summary(last);
  if (stop_ && stop_->is_by_file) {
    remove(paths_.stop_file());
    if (!is_finished) record_outcome("stopped");
  }

  if (constexpr int64_t kMostInterruptions = 3; state_.validations_cut >= kMostInterruptions) {
    log_.warn(
        "this validation has been cut short {} times without finishing a batch, so the job script does not start it "
        "again; give the job more time",
        state_.validations_cut);
    record_outcome("stopped");
  }

  if (is_finished) {
    if (!early.empty()) log_.info("{}", early);
    const int64_t on_gpu = world_.devices.device().peak_memory_bytes();
    log_.info("finished {} in {} of training, {}; peak memory {} on rank 0{}", format_count(state_.step, "step"),
              format_duration(state_.train_seconds), format_rate(last["samples_per_second"]),
              format_bytes(peak_memory_bytes()),
              on_gpu > 0 ? fmt::format(", and {} on its GPU", format_bytes(on_gpu)) : "");
  } else {
    log_.info("paused after step {} of {}{}, because {}; run the same command again to resume", state_.step,
              total_steps(), state_.owes_validation ? ", with its validation still to do" : "",
              last["reason"].get<std::string>());
  }
  return status;
}

}  // namespace lockstep
