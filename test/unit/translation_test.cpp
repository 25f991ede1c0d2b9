// The reference scripts' YAML files, and the settings that they become.

#include <fmt/ranges.h>

#include "lib/families/classification/reference.h"
#include "lib/families/forecasting/reference.h"
#include "lib/train/step/schedule.h"
#include "test/unit/facts.h"

namespace lockstep::test {
namespace {

using Texts = std::map<std::string, std::string>;
constexpr const char* kAbsent = "(absent)";

Config file_of(const std::string& yaml) { return parse_config(yaml, "theirs.yaml"); }

void check_settings(const Config& config, const Texts& expected) {
  for (const auto& setting : expected) {
    INFO(setting.first);
    const auto found = config.find(setting.first);
    CHECK((found == config.end() ? kAbsent : fmt::format("{}", fmt::join(found->second.items, ","))) == setting.second);
  }
}

struct Accepted {
  std::string yaml;
  Texts settings;
};

struct Refused {
  std::string yaml;
  Facts facts;
};

/// Uses each of the Translator's functions once.
Config translate_example(const std::string& yaml) {
  Translator from(file_of(yaml));
  from.set({{"rate", "0.1"}});
  from.rename({{"old_lr", "rate"}, {"optimizer.lr", "rate"}});
  from.set({{"choice", from.choose("kind", {{"SGD", {}}, {"AdamW", {{"decay", "0.01"}}}}, "SGD")}});
  if (const auto name = from.text("name")) from.set({{"name", *name}});
  if (const auto epochs = from.whole("epochs")) from.set({{"epochs", std::to_string(*epochs)}});
  if (const auto gamma = from.real("gamma")) from.set({{"gamma", fmt::format("{}", *gamma)}});
  from.set_list("sizes", from.list("sizes"));
  from.ignore("monitor");
  return from.finish();
}

TEST_CASE("a Translator carries values over, and names each fault with its line") {
  const std::vector<Accepted> accepted{
      {"name: a", {{"name", "a"}, {"rate", "0.1"}, {"choice", "SGD"}, {"decay", kAbsent}, {"sizes", ""}}},
      {"old_lr: 2", {{"rate", "2"}}},
      {"old_lr: 2\noptimizer: {lr: 3}", {{"rate", "3"}}},
      {"old_lr:\nname: ''\nepochs:", {{"rate", "0.1"}, {"name", kAbsent}, {"epochs", kAbsent}}},
      {"optimizer:", {{"rate", "0.1"}}},
      {"kind: ADAMW", {{"choice", "AdamW"}, {"decay", "0.01"}}},
      {"epochs: 1e3\ngamma: 5e-1", {{"epochs", "1000"}, {"gamma", "0.5"}}},
      {"epochs: 0\nsizes: [3, 4]", {{"epochs", "0"}, {"sizes", "3,4"}}},
      {"monitor: {type: pavi, kwargs: {task: a}}", {{"monitor.type", kAbsent}}}};
  for (const Accepted& row : accepted) {
    INFO(row.yaml);
    check_settings(translate_example(row.yaml), row.settings);
  }

  const std::vector<Refused> refused{{"name: a\nepoch: 3", {"theirs.yaml:2", "'epoch'", "'epochs'"}},
                                     {"optimizer: {betas: 1}", {"theirs.yaml:1", "optimizer.betas"}},
                                     {"unknown:", {"unknown"}},
                                     {"monitors: {type: pavi}", {"monitors.type"}},
                                     {"name: [a, b]", {"theirs.yaml:1", "name"}},
                                     {"epochs: 2.5", {"theirs.yaml:1", "epochs", "2.5"}},
                                     {"epochs: -1", {"epochs", "-1"}},
                                     {"epochs: 3000000000", {"epochs", "3000000000"}},
                                     {"gamma: steep", {"theirs.yaml:1", "gamma", "steep"}},
                                     {"name: a\nkind: LARS", {"theirs.yaml:2", "kind", "LARS", "SGD", "AdamW"}}};
  for (const Refused& row : refused) check_refused_with([&] { translate_example(row.yaml); }, row.facts);
}

Translation translate_imagenet(const std::string& yaml) {
  return classification::translate_reference(file_of("net: {arch: resnet18}\n" + yaml), /*ranks=*/2).value();
}

TEST_CASE("the recipes of the ImageNet script") {
  const std::vector<Accepted> accepted{
      {"", {{"family", "classification"}, {"model.arch", "resnet18"}, {"model.classes", "1000"}}},
      {"trainer: {optimizer: {type: sgd, kwargs: {lr: 0.01}}}",
       {{"optimizer.lr", "0.01"}, {"optimizer.momentum", "0"}}},
      {"trainer: {max_epoch: 90, lr_scheduler: {warmup_epochs: 5, type: MultiStepLR, kwargs: {milestones: [30, 60]}}}",
       {{"train.epochs", "95"}, {"checkpoint.first_epoch", "-5"}, {"schedule.milestones", "35,65"}}},
      {"dataset: {batch_size: 9, workers: 3}", {{"train.micro_batch", "9"}, {"data.workers", "3"}}},
      {"dataset: {train: {mean: [0.5, 1], mirror: True}, test: {mean: [0.50, 1.0], mirror: False, colorjitter: }}",
       {{"data.mean", "0.5,1"}, {"data.train.flip", "True"}}},
      {"saver: {pretrian_model: a.pth, resume_model: }",
       {{"model.pretrained", "a.pth"}, {"checkpoint.resume_from", kAbsent}}}};
  for (const Accepted& row : accepted) {
    INFO(row.yaml);
    check_settings(translate_imagenet(row.yaml).config, row.settings);
  }
  CHECK(translate_imagenet("").output_dir == "checkpoints/resnet18");
  CHECK(translate_imagenet("saver: {save_dir: mine}").output_dir == "mine");
  CHECK(translate_imagenet("").notes.empty());
  check_facts(translate_imagenet("label_smooth: 0.1").notes.at(0), {"trainer.label_smooth"});
  check_facts(translate_imagenet("trainer: {label_smooth: 0.1}").notes.at(0),
              {"trainer.label_smooth", "the script ignores"});
  CHECK(!classification::translate_reference(file_of("model: {arch: resnet18}"), 1));

  const std::vector<Refused> refused{
      {"trainer: {max_epochs: 3}", {"trainer.max_epochs", "'trainer.max_epoch'"}},
      {"trainer: {max_epoch: 10001}", {"trainer.max_epoch", "10001"}},
      {"trainer: {optimizer: {type: LARS}}", {"LARS", "SGD"}},
      {"trainer: {lr_scheduler: {type: LambdaLR}}", {"LambdaLR", "MultiStepLR"}},
      {"trainer: {lr_scheduler: {type: StepLR}}", {"StepLR", "trainer.lr_scheduler.kwargs.step_size"}},
      {"trainer: {lr_scheduler: {type: ConstantLR, kwargs: {gamma: 1}}}", {"trainer.lr_scheduler.kwargs.gamma"}},
      {"dataset: {test: {mirror: True}}", {"dataset.test.mirror"}},
      {"dataset: {test: {random_crop: 32}}", {"dataset.test.random_crop"}},
      {"dataset: {train: {std: [1]}, test: {std: [2]}}", {"dataset.test.std", "dataset.train.std"}}};
  for (const Refused& row : refused) check_refused_with([&] { translate_imagenet(row.yaml); }, row.facts);
}

TEST_CASE("the ImageNet script's schedulers give PyTorch's learning rates") {
  struct Row {
    std::string type;
    std::string arguments;
    std::array<double, 9> factors;  // For each epoch, PyTorch 2.10's get_last_lr() divided by the first rate, 0.01.
  };
  constexpr double kThird = 1.0 / 3;
  const std::vector<Row> rows{
      {"MultiStepLR", "milestones: [1, 2, 6], gamma: 0.5", {1, 0.5, 0.25, 0.25, 0.25, 0.25, 0.125, 0.125, 0.125}},
      {"StepLR", "step_size: 3, gamma: 0.5", {1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25}},
      {"ExponentialLR", "gamma: 0.9", {1, 0.9, 0.81, 0.729, 0.6561, 0.59049, 0.531441, 0.4782969, 0.43046721}},
      {"CosineAnnealingLR",
       "T_max: 6, eta_min: 0.001",
       {1, 0.939711431703, 0.775, 0.55, 0.325, 0.160288568297, 0.1, 0.160288568297, 0.325}},
      {"CosineAnnealingWarmRestarts",
       "T_0: 2, T_mult: 2",
       {1, 0.5, 1, 0.853553390593, 0.5, 0.146446609407, 1, 0.961939766256, 0.853553390593}},
      {"ConstantLR", "", {kThird, kThird, kThird, kThird, kThird, 1, 1, 1, 1}},
      {"LinearLR", "start_factor: 1.0, end_factor: 0.1", {1, 0.82, 0.64, 0.46, 0.28, 0.1, 0.1, 0.1, 0.1}},
      {"PolynomialLR",
       "total_iters: 7, power: 2",
       {1, 0.734693877551, 0.510204081633, 0.326530612245, 0.183673469388, 0.0816326530612, 0.0204081632653, 0, 0}}};
  for (const Row& row : rows) {
    Config config = translate_imagenet(
                        "trainer: {max_epoch: 9, optimizer: {kwargs: {lr: 0.01}}, lr_scheduler: "
                        "{warmup_epochs: 1, type: " +
                        row.type + ", kwargs: {" + row.arguments + "}}}")
                        .config;
    check_settings(config, {{"train.epochs", "10"}, {"optimizer.lr", "0.01"}});
    std::erase_if(config, [](const auto& setting) { return !setting.first.starts_with("schedule."); });
    Schedule schedule{.peak_rate = 0.01, .steps_per_epoch = 2, .total_steps = 20};
    Schema schema;
    schedule.settings.declare(schema);
    schema.apply(config);
    schedule.settings.check();

    std::vector<double> expected{0.005, 0.01};  // The epoch of warm-up.
    for (const double factor : row.factors) expected.insert(expected.end(), 2, 0.01 * factor);
    for (int64_t step = 0; step < schedule.total_steps; ++step) {
      INFO(row.type, " in step ", step);
      CHECK(std::abs(schedule.rate(step) - expected[step]) <= 1e-12);
    }
  }
}

Translation translate_devkit(const std::string& yaml) {
  return forecasting::translate_reference(file_of("experiment_name: LaneGcn\n" + yaml), /*ranks=*/2).value();
}

TEST_CASE("the recipes of the forecasting devkit") {
  const std::vector<Accepted> accepted{
      {"",
       {{"family", "forecasting"},
        {"model.arch", "lanegcn"},
        {"model.form", "devkit"},
        {"optimizer.name", "adamw"},
        {"optimizer.weight_decay", "0.01"},
        {"schedule.name", "cosine"},
        {"schedule.min_lr", "1e-5"},
        {"train.clip_norm", "35"},
        {"validate.best_by", "loss"}}},
      {"loss_criteria: False\nshuffle: True\nsampler: True", {{"validate.best_by", kAbsent}}},
      {"optimizer: Adam", {{"optimizer.name", "adam"}, {"optimizer.weight_decay", kAbsent}}},
      {"optimizer: SGD", {{"optimizer.name", "sgd"}, {"optimizer.weight_decay", "1e-4"}}},
      {"scheduler: OneCycleLR", {{"schedule.name", "one_cycle"}, {"schedule.min_lr", kAbsent}}},
      {"loss_criteria: true", {{"validate.best_by", "loss"}}},
      {"batch_size: 4\nnum_workers: 3", {{"train.global_batch", "4"}, {"data.workers", "2"}}},
      {"num_pred_points: 25\nnum_mods: 3\ndataset_name: any", {{"model.future_steps", "25"}, {"model.modes", "3"}}}};
  for (const Accepted& row : accepted) {
    INFO(row.yaml);
    check_settings(translate_devkit(row.yaml).config, row.settings);
  }
  check_facts(translate_devkit("train_list: scenes.txt").notes.at(0), {"train_list", "not supported"});
  CHECK(translate_devkit("").run_within == "LaneGcn/base");
  CHECK(translate_devkit("config_name: wide").run_within == "LaneGcn/wide");
  CHECK(!forecasting::translate_reference(file_of("family: forecasting"), 1));

  const std::vector<Refused> refused{{"scheduler: Plateau", {"theirs.yaml:2", "Plateau", "OneCycleLR"}},
                                     {"shuffle: False", {"theirs.yaml:2", "shuffle", "not supported"}},
                                     {"sampler: False", {"theirs.yaml:2", "sampler", "not supported"}},
                                     {"num_mod: 6", {"theirs.yaml:2", "num_mods"}},
                                     {"num_workers: many", {"theirs.yaml:2", "num_workers", "many"}}};
  for (const Refused& row : refused) check_refused_with([&] { translate_devkit(row.yaml); }, row.facts);
  check_refused_with([] { forecasting::translate_reference(file_of("experiment_name: TNT"), 1); },
                     {"TNT", "LaneGcn", "VectorNet"});
}

}  // namespace
}  // namespace lockstep::test
