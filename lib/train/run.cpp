#include "lib/train/run.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <cmath>

#include "lib/core/clock.h"
#include "lib/core/process.h"
#include "lib/core/text.h"
#include "lib/core/version.h"
#include "lib/report/progress.h"
#include "lib/train/earlier_run.h"
#include "lib/train/splits.h"
#include "lib/train/trainer.h"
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

/// One attempt: takes the steps, and between them logs, validates and saves. Every rank keeps the same state and
/// takes the same decisions, but only rank 0 has a folder to write to.
class Attempt {
 public:
  Attempt(Job& job, const Reader& data, const Reader* val, RunFolder* folder, World& world, Log& log)
      : job_(job),
        val_(val),
        folder_(folder),
        world_(world),
        log_(log),
        loop_(job.make_loop(data.description(), world)),
        trainer_(job, *loop_, data, world, world.devices.comm(), log),
        ranking_(choose_ranking(job.validate, loop_->score_layout())),
        state_{.train_hash = data.content_hash(),
               .val_hash = val != nullptr ? val->content_hash() : "",
               .data = data.description().to_json()},
        unlogged_terms_(at::zeros_like(trainer_.replica().terms(), at::kDouble)) {
    if (val != nullptr) loop_->check(*val);
    // Transforms that do not fit the data must show now, not after the first epoch, when the settings are fixed.
    if (folder == nullptr) return;
    loop_->make_batch(data, plan().draws(0, 0));
    if (val != nullptr)
      loop_->make_batch(*val, validation_draws(val->size(), job.validation_batch(loop_->score_layout()), 0));
  }

  const RunState& state() const { return state_; }
  bool is_complete() const { return state_.step >= total_steps(); }

  void load_pretrained() {
    for (const std::string& line : loop_->load_pretrained()) log_.info("{}", line);
    barrier(world_.comm, {"loading weights"});  // So that nothing is written if a rank found a fault.
  }

  void restore(const Checkpoint& checkpoint, const Path& path) {
    copy_by_key(checkpoint.model, model_state(loop_->model()), path);
    copy_by_key(checkpoint.optimizer, trainer_.replica().optimizer_state(), path);
    const std::string val_hash = state_.val_hash;
    state_ = checkpoint.state;
    state_.val_hash = val_hash;
    unlogged_terms_.copy_(at::tensor(state_.unlogged_terms));
    restored_ = true;
  }

  ExitStatus run() {
    // A pause that was reached before is not taken again, so the same command line goes on.
    const int64_t pause = job_.train.stop_after_steps.value_or(total_steps());
    const int64_t end = pause > state_.step || !restored_ ? std::min(pause, total_steps()) : total_steps();
    trainer_.seek({state_.step, end});
    announce();
    if (end == 0) save({});

    Progress progress(log_, "training", plan().samples_before(total_steps()), plan().samples_before(state_.step));
    mark_logged();
    while (state_.step < end) {
      take_step();
      progress.update(plan().samples_before(state_.step));
      if (is_due(state_.step, job_.train.log_every) || is_complete()) log_training(progress);

      RunFolder::Occasion occasion;
      const bool validates = is_validation_due();
      if (validates && val_ != nullptr) occasion.is_best = log_validation();
      if (is_epoch_end() && is_due(epoch(), job_.checkpoint.archive_every_epochs)) occasion.archive_epoch = epoch();
      if (validates || occasion.archive_epoch || state_.step == end || is_checkpoint_due()) save(occasion);
    }
    return conclude();
  }

 private:
  const BatchPlan& plan() const { return trainer_.plan(); }
  int64_t total_steps() const { return trainer_.schedule().total_steps; }
  /// Of the last step, counted from 1.
  int64_t epoch() const { return divide_up(state_.step, plan().steps_per_epoch()); }
  int64_t gpu_memory_bytes() const { return world_.devices.device().peak_memory_bytes(); }
  bool is_epoch_end() const { return is_due(state_.step, plan().steps_per_epoch()); }

  bool is_validation_due() const {
    return is_complete() ||
           (is_epoch_end() && epoch() >= job_.validate.start_epoch && is_due(epoch(), job_.validate.every_epochs));
  }

  // Saving is not collective, so the ranks' clocks need not agree.
  bool is_checkpoint_due() const {
    const double minutes = job_.checkpoint.every_minutes;
    return is_due(state_.step, job_.checkpoint.every_steps) || (minutes > 0 && since_saved_.seconds() >= 60 * minutes);
  }

  void announce() {
    if (folder_ != nullptr) folder_->open(job_.schema().to_yaml(), state_.step, log_, world_.alarm);
    trainer_.describe();
    if (val_ == nullptr)
      log_.warn("{} has no split 'val', so nothing is validated; {}", job_.data.path,
                state_.data["attributes"].contains("folds") ? "data.fold holds out a part of it"
                                                            : "data.val_split names another");
    if (restored_) log_.info("resuming after step {} of {}", state_.step, total_steps());
    write_summary("running");
  }

  void take_step() {
    const Stopwatch stopwatch;
    trainer_.take_step();
    unlogged_terms_.add_(trainer_.replica().terms());
    ++state_.unlogged_steps;
    state_.step = trainer_.step();
    state_.train_seconds += stopwatch.seconds();
  }

  /// The steps that a GPU still has queued count as training, not as whatever comes next.
  void finish_queued_steps() {
    const Stopwatch stopwatch;
    world_.devices.device().wait_until_idle();
    state_.train_seconds += stopwatch.seconds();
  }

  const std::vector<double>& read_unlogged_terms() {
    finish_queued_steps();
    const at::Tensor terms = unlogged_terms_.cpu();
    state_.unlogged_terms.assign(terms.const_data_ptr<double>(), terms.const_data_ptr<double>() + terms.numel());
    if (!std::ranges::all_of(state_.unlogged_terms, [](double term) { return std::isfinite(term); }))
      diverged("the loss");
    return state_.unlogged_terms;
  }

  [[noreturn]] void diverged(std::string_view what) const {
    fail(
        "{} is no longer finite at step {}, and was not saved; start a new run (another -o) with a lower optimizer.lr, "
        "a warm-up or train.clip_norm{}",
        what, state_.step, job_.train.precision == "fp16" ? ", or in bf16, which has the range of fp32" : "");
  }

  Json metrics_line(const char* split) const {
    return {
        {"split", split}, {"step", state_.step}, {"epoch", epoch()}, {"lr", trainer_.schedule().rate(state_.step - 1)}};
  }

  void log_training(Progress& progress) {
    const std::vector<double>& sums = read_unlogged_terms();
    const auto& terms = trainer_.replica().layout().terms;
    Json means = {{"loss", 0.0}};
    double loss = 0;
    for (size_t i = 0; i < terms.size(); ++i) {
      const double mean = sums[i] / static_cast<double>(state_.unlogged_steps);
      means[terms[i].name] = mean;
      loss += terms[i].weight * mean;
    }
    means["loss"] = loss;

    const double seconds = state_.train_seconds - logged_.train_seconds;
    const double rate =
        static_cast<double>(plan().samples_before(state_.step) - plan().samples_before(logged_.step)) / seconds;
    const double data_share = (trainer_.seconds_waiting_for_data() - logged_.data_seconds) / seconds;
    Json line = metrics_line("train");
    line.update(means);
    line["samples_per_second"] = rate;
    std::string notes;
    if (const auto& scale = trainer_.replica().loss_scale()) {
      line.update({{"loss_scale", scale->factor()}, {"skipped_steps", scale->skipped_steps()}});
      notes += fmt::format("  loss scale {:g} ({} skipped)", scale->factor(), scale->skipped_steps());
    }
    if (gpu_memory_bytes() > 0) notes += "  GPU peak " + format_bytes(gpu_memory_bytes());
    if (folder_ != nullptr) folder_->add_metrics(line);

    const std::string epochs = fmt::format("epoch {}/{}", epoch(), divide_up(total_steps(), plan().steps_per_epoch()));
    progress.report(
        fmt::format("{}  step {}/{}  {}  lr {:.3g}  {}  data wait {:.0f}%{}", epochs, state_.step, total_steps(),
                    format_scores(means), line["lr"].get<double>(), format_rate(rate), 100 * data_share, notes),
        fmt::format("{}  loss {:.3f}", epochs, loss));
    unlogged_terms_.zero_();
    state_.unlogged_steps = 0;
    mark_logged();
  }

  void mark_logged() { logged_ = {state_.step, state_.train_seconds, trainer_.seconds_waiting_for_data()}; }

  /// Returns whether the score is the best so far.
  bool log_validation() {
    finish_queued_steps();
    trainer_.make_room();
    state_.val = validate(*loop_, *val_, job_, world_, log_, /*interim=*/!is_complete());
    const double score = state_.val.at(ranking_.score);
    const double sign = ranking_.higher_is_better ? 1 : -1;
    const bool is_best =
        std::isfinite(score) && (state_.best.is_null() || sign * score > sign * state_.best["value"].get<double>());
    if (is_best) state_.best = {{"step", state_.step}, {"score", ranking_.score}, {"value", score}};

    Json line = metrics_line("val");
    line.update(state_.val);
    if (folder_ != nullptr) folder_->add_metrics(line);
    log_.info("validation after step {} (epoch {}), {}: {}{}", state_.step, epoch(),
              format_count(val_->size(), "sample"), format_scores(state_.val), is_best ? "  (best)" : "");
    for (const std::string& detail : format_details(state_.val, val_->description().attributes))
      log_.info("  {}", detail);
    return is_best;
  }

  void save(const RunFolder::Occasion& occasion) {
    since_saved_.restart();
    if (folder_ == nullptr) return;
    read_unlogged_terms();
    const Checkpoint checkpoint{on_host(model_state(loop_->model())), on_host(trainer_.replica().optimizer_state()),
                                job_.schema().to_yaml(), state_};
    for (const NamedTensors* tensors : {&checkpoint.model, &checkpoint.optimizer}) {
      for (const auto& [name, tensor] : *tensors) {
        if (!std::isfinite(tensor.sum().item<double>())) diverged(name);
      }
    }
    folder_->save(checkpoint, occasion, job_.checkpoint.keep);
    write_summary("running");
  }

  double samples_per_second() const {
    return state_.step > 0 ? static_cast<double>(plan().samples_before(state_.step)) / state_.train_seconds : 0.0;
  }

  void write_summary(const char* status) const {
    if (folder_ == nullptr) return;
    folder_->write_summary({{"status", status},
                            {"step", state_.step},
                            {"total_steps", total_steps()},
                            {"ranks", world_.comm.size()},
                            {"device", world_.devices.device().is_gpu() ? world_.devices.device().card().name : "cpu"},
                            {"replayed_steps", trainer_.replayed_steps()},
                            {"peak_gpu_memory_bytes", gpu_memory_bytes()},
                            {"commit", commit()},
                            {"weights_hash", weights_hash(model_state(loop_->model()))},
                            {"samples_per_second", samples_per_second()},
                            {"train_seconds", state_.train_seconds},
                            {"val", state_.val},
                            {"best", state_.best}});
  }

  ExitStatus conclude() {
    log_.set_status("");
    if (!is_complete()) {
      write_summary("paused");
      log_.info("paused after step {} of {}; run this again to go on", state_.step, total_steps());
      return ExitStatus::paused;
    }
    write_summary("finished");
    log_.info("finished {} in {} of training, {}; peak memory {} on rank 0{}", format_count(state_.step, "step"),
              format_duration(state_.train_seconds), format_rate(samples_per_second()),
              format_bytes(peak_memory_bytes()),
              gpu_memory_bytes() > 0 ? fmt::format(", and {} on its GPU", format_bytes(gpu_memory_bytes())) : "");
    return ExitStatus::finished;
  }

  struct Mark {
    int64_t step = 0;
    double train_seconds = 0;
    double data_seconds = 0;
  };

  const Job& job_;
  const Reader* val_;
  RunFolder* folder_;
  World& world_;
  Log& log_;
  std::unique_ptr<FamilyLoop> loop_;
  Trainer trainer_;
  ScoreLayout::Ranking ranking_;
  RunState state_;
  at::Tensor unlogged_terms_;
  Mark logged_;
  Stopwatch since_saved_;
  bool restored_ = false;
};

}  // namespace

ExitStatus train(Job& job, const Path& folder, World& world, Log& log) {
  const RunPaths paths{folder};
  const auto files = world.comm.is_root() ? std::make_unique<RunFolder>(paths) : nullptr;
  EarlierRun earlier = EarlierRun::read(paths, files.get(), job, world.comm);
  if (earlier.job && !job.train.global_batch) job.train.global_batch = earlier.job->train.global_batch;
  if (earlier.job && job.train.micro_batch == 0) job.train.micro_batch = earlier.job->train.micro_batch;

  pack_sources(job, Wanted::both, world, log);
  const auto data = open_split(job, job.data.train_split, world.comm);
  const auto val = open_validation_split(job, world.comm);
  Attempt attempt(job, *data, val.get(), files.get(), world, log);
  earlier.check_same(job, attempt.state(), paths);
  earlier.checkpoint ? attempt.restore(*earlier.checkpoint, paths.latest()) : attempt.load_pretrained();
  earlier.checkpoint.reset();

  if (earlier.finished && attempt.is_complete()) {
    log.info("{} has already finished its {}  {}", folder.string(), format_count(attempt.state().step, "step"),
             format_scores(attempt.state().val));
    return ExitStatus::finished;
  }
  return attempt.run();
}

}  // namespace lockstep
