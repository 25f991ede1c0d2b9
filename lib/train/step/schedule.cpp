#include "lib/train/step/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lib/core/error.h"

namespace lockstep {
namespace {

constexpr std::string_view kWithWarmup = "_with_warmup";

/// The schedules named *_with_warmup warm up from 0, for a fraction of the run that is not rounded to whole steps.
double rate_with_warmup(const ScheduleSettings& settings, double peak, double step, double steps) {
  const double warmup = settings.warmup_fraction * steps;
  if (step < warmup) return peak * step / std::max(1.0, warmup);
  if (settings.name.starts_with("constant")) return peak;
  if (settings.name.starts_with("cosine"))
    return peak * (1 + std::cos(std::numbers::pi * std::min(1.0, (step - warmup) / std::max(1.0, steps - warmup)))) / 2;
  const double last = std::min(peak, 1e-7);
  return step >= steps ? last : std::lerp(peak, last, (step - warmup) / (steps - warmup));
}

/// Half cosines from `first` to `top` and on to `last`, as PyTorch's OneCycleLR.
double one_cycle(const Schedule& schedule, int64_t step, double first, double top, double last) {
  const auto along = [](double from, double to, double done) {
    return std::lerp(to, from, (1 + std::cos(std::numbers::pi * std::min(done, 1.0))) / 2);
  };
  const auto now = static_cast<double>(step);
  const auto steps = static_cast<double>(schedule.total_steps);
  const double turn = schedule.settings.rise_fraction * steps - 1;
  return now < turn ? along(first, top, now / turn) : along(top, last, (now - turn) / (steps - 1 - turn));
}

/// `table` has an entry for each epoch after the warm-up.
double entry_for(const Schedule& schedule, int64_t step, const std::vector<double>& table) {
  return table[std::clamp<int64_t>((step - schedule.warmup_steps()) / schedule.steps_per_epoch, 0,
                                   std::ssize(table) - 1)];
}

}  // namespace

void ScheduleSettings::declare(Schema& schema) {
  schema
      .add("schedule.name", name,
           "Learning-rate schedule: step drops the rate at given epochs, table takes schedule.factors, cosine and "
           "polynomial decay to schedule.min_lr, poly decays to 0 without warm-up, and the *_with_warmup forms warm up "
           "over schedule.warmup_fraction and take no schedule.min_lr")
      .one_of({"constant", "step", "cosine", "polynomial", "constant_with_warmup", "cosine_with_warmup",
               "poly_with_warmup", "poly", "one_cycle", "table"})
      .may_change_if_allowed();
  schema
      .add("schedule.warmup_fraction", warmup_fraction,
           "Fraction of all steps spent warming up, for the schedules named *_with_warmup")
      .within(0, 1)
      .may_change_if_allowed();
  schema
      .add("schedule.warmup_epochs", warmup_epochs,
           "Epochs of linear learning-rate warm-up, which may be fractional, for the constant, step, cosine, "
           "polynomial and table schedules")
      .within(0, 1e6)
      .may_change_if_allowed();
  schema
      .add("schedule.warmup_steps", warmup_steps,
           "Steps of linear learning-rate warm-up for the constant, step, cosine, polynomial and table schedules; if "
           "set, schedule.warmup_epochs is ignored")
      .at_least(0)
      .may_change_if_allowed();
  schema
      .add("schedule.min_lr", min_lr,
           "Final learning rate of the schedules named cosine and polynomial; optimizer.lr_reference_batch does not "
           "scale it")
      .at_least(0)
      .may_change_if_allowed();
  schema
      .add("schedule.power", power,
           "Exponent of the schedules named polynomial and poly; poly_with_warmup always decays linearly")
      .at_least(0)
      .may_change_if_allowed();
  schema
      .add("schedule.milestones", milestones,
           "Epochs, counted from the start of the run including warm-up, after which the step schedule multiplies the "
           "learning rate by schedule.gamma")
      .at_least(0)
      .may_change_if_allowed();
  schema
      .add("schedule.every_epochs", every_epochs,
           "Interval in epochs at which the step schedule multiplies the learning rate by schedule.gamma, in addition "
           "to any schedule.milestones")
      .at_least(1)
      .may_change_if_allowed();
  schema.add("schedule.gamma", gamma, "Factor by which the step schedule multiplies the learning rate at each drop")
      .at_least(0)
      .may_change_if_allowed();
  schema
      .add("schedule.factors", factors,
           "For the table schedule, one factor on the peak learning rate for each epoch after warm-up; the last factor "
           "holds to the end")
      .at_least(0)
      .may_change_if_allowed();
  schema
      .add(
          "schedule.momenta", momenta,
          "For the table schedule, the momentum (Adam's first beta) of each epoch after warm-up; the last one holds to "
          "the end, and unset means the optimiser's own")
      .within(0, 0.999999)
      .may_change_if_allowed();
  schema
      .add("schedule.rise_fraction", rise_fraction,
           "Fraction of all steps in which the one_cycle schedule raises the learning rate")
      .within(0, 0.99)
      .may_change_if_allowed();
  schema
      .add("schedule.cycle_momentum", cycle_momentum,
           "With the one_cycle schedule, also move the momentum (Adam's first beta) from 0.95 to 0.85 and back")
      .may_change_if_allowed();
}

void ScheduleSettings::check() const {
  if (name == "step" && milestones.empty() && !every_epochs) {
    bad_input("schedule.name is step, which needs schedule.milestones or schedule.every_epochs");
  }
  if (name == "table" && factors.empty()) bad_input("schedule.name is table, which needs schedule.factors");
  if (name == "one_cycle" && (warmup_steps || warmup_epochs > 0 || min_lr > 0))
    bad_input("schedule.name is one_cycle, which takes no warm-up and no schedule.min_lr; see schedule.rise_fraction");
  if ((name == "poly" || name.ends_with(kWithWarmup)) && (warmup_steps || warmup_epochs > 0 || min_lr > 0)) {
    bad_input(
        "schedule.name is {}, which takes no schedule.warmup_steps, warmup_epochs or min_lr; see "
        "schedule.warmup_fraction",
        name);
  }
}

std::optional<double> Schedule::momentum(int64_t step) const {
  if (settings.name == "table" && !settings.momenta.empty()) return entry_for(*this, step, settings.momenta);
  if (settings.name != "one_cycle" || !settings.cycle_momentum) return std::nullopt;
  return one_cycle(*this, step, 0.95, 0.85, 0.95);
}

int64_t Schedule::warmup_steps() const {
  return settings.warmup_steps.value_or(std::llround(settings.warmup_epochs * static_cast<double>(steps_per_epoch)));
}

double Schedule::rate(int64_t step) const {
  if (settings.name == "one_cycle") return one_cycle(*this, step, peak_rate / 25, peak_rate, peak_rate / 250'000);
  if (settings.name.ends_with(kWithWarmup))
    return rate_with_warmup(settings, peak_rate, static_cast<double>(step), static_cast<double>(total_steps));
  const int64_t warmup = warmup_steps();
  if (step < warmup) return peak_rate * static_cast<double>(step + 1) / static_cast<double>(warmup);
  if (settings.name == "constant") return peak_rate;
  if (settings.name == "table") return peak_rate * entry_for(*this, step, settings.factors);
  if (settings.name == "step") {
    const int64_t epoch = step / steps_per_epoch;
    int64_t falls = std::ranges::count_if(settings.milestones, [&](int64_t milestone) { return milestone <= epoch; });
    if (settings.every_epochs) falls += epoch / *settings.every_epochs;
    return peak_rate * std::pow(settings.gamma, falls);
  }
  const double done = std::min(
      1.0, static_cast<double>(step - warmup) / static_cast<double>(std::max<int64_t>(1, total_steps - warmup)));
  const double left =
      settings.name == "cosine" ? (1 + std::cos(std::numbers::pi * done)) / 2 : std::pow(1 - done, settings.power);
  return settings.min_lr + (peak_rate - settings.min_lr) * left;
}

}  // namespace lockstep
