#include "lib/train/training_log.h"

#include <ATen/ATen.h>

#include "lib/core/text.h"

namespace lockstep {

TrainingLog::TrainingLog(const StepRunner& steps, RunState& state, RunFolder* folder, const Device& device)
    : steps_(steps),
      state_(state),
      folder_(folder),
      device_(device),
      sums_(at::zeros({2, steps.replica().terms().numel()}, steps.replica().terms().options().dtype(at::kDouble))) {}

void TrainingLog::begin() {
  if (state_.unlogged_steps > 0) sums_[0].copy_(at::tensor(state_.unlogged_terms));
  if (state_.epoch_steps > 0) sums_[1].copy_(at::tensor(state_.epoch_terms));
  mark();
}

void TrainingLog::add_step() {
  sums_.add_(steps_.replica().terms());
  ++state_.unlogged_steps;
  ++state_.epoch_steps;
}

void TrainingLog::read_back() {
  const at::Tensor sums = sums_.cpu();
  const std::span values(sums.const_data_ptr<double>(), sums.numel());
  state_.unlogged_terms.assign(values.begin(), values.begin() + sums.size(1));
  state_.epoch_terms.assign(values.begin() + sums.size(1), values.end());
}

Json TrainingLog::metrics_line(const char* split) const {
  return {{"split", split}, {"step", state_.step}, {"epoch", epoch()}, {"lr", steps_.schedule().rate(state_.step - 1)}};
}

Json TrainingLog::means_of(const std::vector<double>& sums, int64_t steps) const {
  const auto& terms = steps_.replica().layout().terms;
  Json means = {{"loss", 0.0}};
  double loss = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    const double mean = sums[i] / static_cast<double>(steps);
    means[terms[i].name] = mean;
    loss += terms[i].weight * mean;
  }
  means["loss"] = loss;
  return means;
}

void TrainingLog::write_line(Progress& progress) {
  if (state_.unlogged_steps == 0) return;  // All were skipped.
  read_back();
  const Json means = means_of(state_.unlogged_terms, state_.unlogged_steps);

  const BatchPlan& plan = steps_.plan();
  const double seconds = state_.train_seconds - logged_.train_seconds;
  const double rate =
      static_cast<double>(plan.samples_before(state_.step) - plan.samples_before(logged_.step)) / seconds;
  const double data_share = (steps_.seconds_waiting_for_data() - logged_.data_seconds) / seconds;
  Json line = metrics_line("train");
  line.update(means);
  line["samples_per_second"] = rate;
  std::string notes;
  if (const auto& scale = steps_.replica().loss_scale()) {
    line.update({{"loss_scale", scale->factor()}, {"skipped_steps", scale->skipped_steps()}});
    notes += fmt::format("  loss scale {:g} ({} skipped)", scale->factor(), scale->skipped_steps());
  }
  if (device_.is_gpu()) notes += "  GPU peak " + format_bytes(device_.peak_memory_bytes());
  if (folder_ != nullptr) folder_->add_metrics(line);

  const int64_t total_steps = steps_.schedule().total_steps;
  const std::string epochs = fmt::format("epoch {}/{}", epoch(), divide_up(total_steps, plan.steps_per_epoch()));
  progress.report(
      fmt::format("{}  step {}/{}  {}  lr {:.3g}  {}  data wait {:.0f}%{}", epochs, state_.step, total_steps,
                  format_scores(means), line["lr"].get<double>(), format_rate(rate), 100 * data_share, notes),
      fmt::format("{}  loss {:.3f}", epochs, means["loss"].get<double>()));
  sums_[0].zero_();
  state_.unlogged_steps = 0;
  mark();
}

void TrainingLog::write_epoch(Log& log) {
  if (state_.epoch_steps == 0) return;
  read_back();
  const Json means = means_of(state_.epoch_terms, state_.epoch_steps);
  Json line = metrics_line("epoch");
  line.update(means);
  if (folder_ != nullptr) folder_->add_metrics(line);
  log.info("training mean of epoch {}: {}", epoch(), format_scores(means));
  sums_[1].zero_();
  state_.epoch_steps = 0;
}

void TrainingLog::add_scores(const Json& scores, const Json& details, const std::vector<std::string>& class_names) {
  Json line = metrics_line("val");
  line.update(scores);
  if (folder_ == nullptr) return;
  folder_->add_metrics(line);
  if (!line.contains("class_names")) line["class_names"] = class_names;
  if (details.is_object()) line.insert(details.begin(), details.end());
  folder_->add_metrics_by_class(line);
}

}  // namespace lockstep
