#include "lib/families/classification/reference.h"

#include <fmt/ranges.h>

#include <cmath>
#include <numbers>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/families/classification/records.h"

namespace lockstep::classification {
namespace {

constexpr const char* kOfScheduler = "trainer.lr_scheduler.kwargs.";

/// Returns the factor that PyTorch's scheduler applies to the learning rate, as a function of the epoch.
std::function<double(double)> scheduler_factor(Translator& from, const std::string& name, double rate) {
  const auto number = [&](const char* key, std::optional<double> usual = {}) {
    const auto given = from.real(std::string(kOfScheduler) + key);
    if (!given && !usual) bad_input("{} needs {}{}", name, kOfScheduler, key);
    return given ? *given : *usual;
  };
  const auto length = [&](const char* key, std::optional<double> usual = {}) {
    return std::max(1.0, number(key, usual));
  };
  const auto annealed = [floor = name.starts_with("Cosine") && rate > 0 ? number("eta_min", 0) / rate : 0](
                            double done) { return std::lerp(floor, 1.0, (1 + std::cos(std::numbers::pi * done)) / 2); };
  if (name == "StepLR")
    return [every = length("step_size"), gamma = number("gamma", 0.1)](double e) {
      return std::pow(gamma, std::floor(e / every));
    };
  if (name == "ExponentialLR") return [gamma = number("gamma")](double e) { return std::pow(gamma, e); };
  if (name == "CosineAnnealingLR") return [=, period = length("T_max")](double e) { return annealed(e / period); };
  if (name == "ConstantLR")
    return
        [factor = number("factor", 1.0 / 3), end = number("total_iters", 5)](double e) { return e < end ? factor : 1; };
  if (name == "LinearLR") {
    return [first = number("start_factor", 1.0 / 3), last = number("end_factor", 1),
            end = length("total_iters", 5)](double e) { return std::lerp(first, last, std::min(e / end, 1.0)); };
  }
  if (name == "PolynomialLR")
    return [end = length("total_iters", 5), power = number("power", 1)](double e) {
      return std::pow(1 - std::min(e / end, 1.0), power);
    };
  return [=, first = length("T_0"), growth = length("T_mult", 1)](double e) {
    double period = first;
    while (e >= period) {
      e -= period;
      period *= growth;
    }
    return annealed(e / period);
  };
}

/// The script advances its scheduler once an epoch, so each of OneCycleLR's steps lasts an epoch.
void translate_one_cycle(Translator& from, int64_t epochs, std::vector<std::string>& notes) {
  const auto key = [](const char* name) { return std::string(kOfScheduler) + name; };
  const auto number = [&](const char* name, double usual) { return from.real(key(name)).value_or(usual); };
  const auto is_true = [&](const char* name, const char* usual) {
    return from.choose(key(name), {{"True", {}}, {"False", {}}}, usual) == "True";
  };
  const double steps = number("total_steps", number("epochs", 0) * number("steps_per_epoch", 0));
  if (!from.real(key("max_lr")) || steps < static_cast<double>(epochs))
    bad_input("OneCycleLR needs {}, and a total_steps of at least trainer.max_epoch, which is {}", key("max_lr"),
              epochs);
  if (steps > static_cast<double>(epochs + 1)) {
    notes.push_back(
        fmt::format("the script advances OneCycleLR once an epoch, so the run covers only {} of its {:g} steps; for a "
                    "whole cycle, set total_steps to trainer.max_epoch",
                    epochs, steps));
  }

  struct Corner {
    double step;
    double factor;
    double momentum;
  };
  const double first = 1 / number("div_factor", 25);
  const double high = number("max_momentum", 0.95);
  const double rise = number("pct_start", 0.3) * steps;
  std::vector<Corner> corners{{0, first, high}, {rise - 1, 1, number("base_momentum", 0.85)}};
  if (is_true("three_phase", "False")) corners.push_back({2 * rise - 2, first, high});
  corners.push_back({steps - 1, first / number("final_div_factor", 1e4), high});
  const bool is_linear = from.choose(key("anneal_strategy"), {{"cos", {}}, {"linear", {}}}, "cos") == "linear";

  std::vector<std::string> factors;
  std::vector<std::string> momenta;
  for (int64_t epoch = 0; epoch < epochs; ++epoch) {
    const auto now = static_cast<double>(epoch);
    const auto end =
        std::find_if(corners.begin() + 1, corners.end() - 1, [&](const Corner& c) { return now <= c.step; });
    const Corner& start = end[-1];
    const double done = end->step == start.step ? 1 : (now - start.step) / (end->step - start.step);
    const double share = is_linear ? done : (1 - std::cos(std::numbers::pi * done)) / 2;
    factors.push_back(fmt::format("{:.12g}", std::lerp(start.factor, end->factor, share)));
    momenta.push_back(fmt::format("{:.12g}", std::lerp(start.momentum, end->momentum, share)));
  }
  from.rename({{key("max_lr"), "optimizer.lr"}});
  from.set_list("schedule.factors", factors);
  if (!is_true("cycle_momentum", "True")) return;
  from.set({{"optimizer.momentum", fmt::format("{}", high)}});
  from.set_list("schedule.momenta", momenta);
}

// The script counts warm-up from -w, and so adds it to the run and to the milestones.
void translate_schedule(Translator& from, std::vector<std::string>& notes) {
  constexpr int64_t kMostEpochs = 10'000;
  const int64_t warmup = from.whole("trainer.lr_scheduler.warmup_epochs").value_or(0);
  const int64_t epochs = from.whole("trainer.max_epoch").value_or(1);
  if (epochs > kMostEpochs) bad_input("trainer.max_epoch is {}, but must be at most {}", epochs, kMostEpochs);
  from.set({{"train.epochs", std::to_string(epochs + warmup)},
            {"schedule.warmup_epochs", std::to_string(warmup)},
            {"checkpoint.first_epoch", std::to_string(-warmup)}});
  if (!from.text("trainer.lr_scheduler.type")) return;

  const Translator::Pairs by_table{{"schedule.name", "table"}};
  const std::string name = from.choose("trainer.lr_scheduler.type", {{"MultiStepLR", {{"schedule.name", "step"}}},
                                                                     {"StepLR", by_table},
                                                                     {"ExponentialLR", by_table},
                                                                     {"CosineAnnealingLR", by_table},
                                                                     {"CosineAnnealingWarmRestarts", by_table},
                                                                     {"ConstantLR", by_table},
                                                                     {"LinearLR", by_table},
                                                                     {"PolynomialLR", by_table},
                                                                     {"OneCycleLR", by_table}});
  if (name == "OneCycleLR") return translate_one_cycle(from, epochs, notes);
  std::vector<std::string> values;
  if (name == "MultiStepLR") {
    for (const std::string& milestone : from.list(std::string(kOfScheduler) + "milestones")) {
      const auto epoch = parse_integer(milestone);
      values.push_back(epoch && *epoch <= INT32_MAX ? std::to_string(*epoch + warmup) : milestone);
    }
    from.set_list("schedule.milestones", values);
    from.rename({{std::string(kOfScheduler) + "gamma", "schedule.gamma"}});
    return;
  }
  const auto factor = scheduler_factor(from, name, from.real("trainer.optimizer.kwargs.lr").value_or(0.1));
  for (int64_t epoch = 0; epoch < epochs; ++epoch)
    values.push_back(fmt::format("{:.12g}", factor(static_cast<double>(epoch))));
  from.set_list("schedule.factors", values);
}

void translate_data(Translator& from) {
  from.rename({{"dataset.train.meta_file", "data.source.train"},
               {"dataset.train.image_dir", "data.source.train_root"},
               {"dataset.test.meta_file", "data.source.val"},
               {"dataset.test.image_dir", "data.source.val_root"},
               {"dataset.train.random_resize_crop", "data.train.random_resized_crop"},
               {"dataset.train.colorjitter", "data.train.color_jitter"},
               {"dataset.train.mirror", "data.train.flip"},
               {"dataset.train.resize", "data.train.resize"},
               {"dataset.train.random_crop", "data.train.random_crop"},
               {"dataset.train.center_crop", "data.train.center_crop"},
               {"dataset.test.resize", "data.val.resize"},
               {"dataset.test.center_crop", "data.val.center_crop"},
               {"dataset.batch_size", "train.micro_batch"},
               {"dataset.workers", "data.workers"}});
  for (const std::string key : {"mean", "std"}) {
    const auto numbers = [&](const char* split) {
      std::vector<std::optional<double>> values;
      std::ranges::transform(from.list(fmt::format("dataset.{}.{}", split, key)), std::back_inserter(values),
                             parse_real);
      return values;
    };
    if (!numbers("test").empty() && !numbers("train").empty() && numbers("test") != numbers("train"))
      bad_input("dataset.test.{0} differs from dataset.train.{0}, but a model has one normalisation; make them equal",
                key);
    from.rename({{"dataset.test." + key, "data." + key}, {"dataset.train." + key, "data." + key}});
  }
  for (const std::string key : {"colorjitter", "mirror", "random_crop", "random_resize_crop"}) {
    const std::vector<std::string> given = from.list("dataset.test." + key);
    if (!given.empty() && to_lower(given[0]) != "false")
      bad_input("dataset.test.{} is set, but validation does not support random transforms; remove the key", key);
  }
}

void choose_inception(Translator& from, Translation& translation) {
  for (const char* key : {"net.kwargs.aux_logits", "net.kwargs.transform_input", "net.kwargs.dropout"}) {
    if (!from.text(key)) continue;
    translation.notes.push_back(
        fmt::format("{} belongs to torchvision's Inception-v3, so that network is built and not the script's; their "
                    "speeds are not comparable",
                    key));
    return;
  }
  from.set({{"model.inception.form", "script"}});
  translation.alternatives = parse_overrides({"model.inception.form=torchvision"});
}

}  // namespace

std::optional<Translation> translate_reference(const Config& file, int /*ranks*/) {
  if (!file.contains("net.arch")) return std::nullopt;
  Translator from(file);
  Translation translation{
      .output_dir = from.text("saver.save_dir").value_or("checkpoints/" + from.text("net.arch").value_or(""))};
  from.set({{"family", kFamilyName},
            {"data.source.kind", "imagelist"},
            {"model.classes", "1000"},
            {"optimizer.momentum", "0"}});
  from.choose("trainer.optimizer.type", {{"SGD", {}}}, "SGD");
  from.rename({{"seed", "seed"},
               {"net.arch", "model.arch"},
               {"net.kwargs.num_classes", "model.classes"},
               {"net.kwargs.zero_init_residual", "model.zero_init_residual"},
               {"net.kwargs.bypass_last_bn", "model.zero_init_residual"},
               {"net.kwargs.aux_logits", "model.inception.auxiliary"},
               {"net.kwargs.transform_input", "model.inception.transform_input"},
               {"net.kwargs.dropout", "model.inception.dropout"},
               {"trainer.test_freq", "validate.every_epochs"},
               {"trainer.log_freq", "train.log_every"},
               {"trainer.label_smooth", "loss.label_smoothing"},
               {"trainer.optimizer.kwargs.lr", "optimizer.lr"},
               {"trainer.optimizer.kwargs.momentum", "optimizer.momentum"},
               {"trainer.optimizer.kwargs.weight_decay", "optimizer.weight_decay"},
               {"trainer.optimizer.kwargs.nesterov", "optimizer.nesterov"},
               {"trainer.optimizer.kwargs.dampening", "optimizer.dampening"},
               {"saver.pretrian_model", "model.pretrained"},  // The script's own recipe has this misspelling.
               {"saver.pretrain_model", "model.pretrained"},
               {"saver.resume_model", "checkpoint.resume_from"}});
  translate_data(from);
  translate_schedule(from, translation.notes);
  from.ignore("monitor");
  if (from.text("label_smooth"))
    translation.notes.emplace_back("label_smooth is ignored; trainer.label_smooth alone decides");
  if (!from.text("label_smooth") && from.real("trainer.label_smooth").value_or(0) > 0) {
    translation.notes.emplace_back(
        "trainer.label_smooth turns label smoothing on, whereas the script ignores it unless the recipe also has a "
        "top-level label_smooth; remove it to train as the script does");
  }
  if (from.text("net.arch") == "inception_v3") choose_inception(from, translation);
  translation.config = from.finish();
  return translation;
}

}  // namespace lockstep::classification
