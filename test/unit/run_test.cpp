// The decisions of the training loop, as tables, and the training step on a model that is no family.

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <array>

#include "lib/comm/staged_communicator.h"
#include "lib/families/classification/entry.h"
#include "lib/families/points/entry.h"
#include "lib/nn/buffer_changes.h"
#include "lib/train/checkpoint/earlier_run.h"
#include "lib/train/due_tasks.h"
#include "lib/train/step/batch_sizes.h"
#include "lib/train/step/step.h"
#include "test/unit/facts.h"
#include "test/unit/support.h"

namespace lockstep::test {
namespace {

using Words = std::vector<std::string>;
using Steps = std::vector<int64_t>;

std::unique_ptr<RunSettings> settings_of(const Words& assignments) {
  static const std::array families{classification::entry(), points::entry()};
  return std::make_unique<RunSettings>(parse_overrides(assignments), families);
}

/// The steps after which `task` is due, in a run of 10 steps with 3 in an epoch.
template <class Task>
Steps steps_with(Task DueTasks::* task, const Words& assignments, int64_t last_step = 10, int64_t requested_at = 0) {
  const auto settings = settings_of(assignments);
  Steps steps;
  for (int64_t step = 1; step <= last_step; ++step) {
    if (find_due_tasks(*settings, {step, 3, 10, last_step}, step == requested_at).*task) steps.push_back(step);
  }
  return steps;
}

TEST_CASE("checkpoints, validations, log lines and comparisons are due at the right steps") {
  struct Row {
    Words settings;
    Steps validates;
    Steps saves;
  };
  const std::vector<Row> rows{
      {{}, {3, 6, 9, 10}, {3, 6, 9, 10}},
      {{"validate.every_epochs=0"}, {10}, {10}},
      {{"validate.every_epochs=2"}, {6, 10}, {6, 10}},
      {{"validate.start_epoch=2"}, {6, 9, 10}, {6, 9, 10}},
      {{"validate.start_epoch=50"}, {10}, {10}},
      {{"validate.every_epochs=2", "validate.start_epoch=3"}, {10}, {10}},
      {{"checkpoint.every_steps=4"}, {3, 6, 9, 10}, {3, 4, 6, 8, 9, 10}},
      {{"validate.every_epochs=0", "checkpoint.every_steps=4"}, {10}, {4, 8, 10}},
      {{"validate.every_epochs=0", "checkpoint.archive_every_epochs=2"}, {10}, {6, 10}},
  };
  for (const Row& row : rows) {
    INFO(fmt::format("{}", row.settings));
    CHECK(steps_with(&DueTasks::validate, row.settings) == row.validates);
    CHECK(steps_with(&DueTasks::save, row.settings) == row.saves);
  }
  CHECK(steps_with(&DueTasks::log, {"train.log_every=4"}) == Steps{4, 8, 10});
  CHECK(steps_with(&DueTasks::archive_epoch, {"checkpoint.archive_every_epochs=1"}) == Steps{3, 6, 9});
  CHECK(find_due_tasks(*settings_of({"checkpoint.archive_every_epochs=2"}), {6, 3, 10, 10}, false).archive_epoch == 2);

  // A pause at step 7 and a request at step 2 save, but neither validates nor logs.
  const Words quiet{"validate.every_epochs=0", "train.compare_every_steps=5"};
  CHECK(steps_with(&DueTasks::save, quiet, 7, 2) == Steps{2, 7});
  CHECK(steps_with(&DueTasks::validate, quiet, 7, 2).empty());
  CHECK(steps_with(&DueTasks::log, quiet, 7, 2).empty());
  CHECK(steps_with(&DueTasks::compare, quiet, 7, 2) == Steps{2, 5, 7});
  CHECK(steps_with(&DueTasks::share_weights, quiet, 7, 2) == Steps{5, 7});
  CHECK(steps_with(&DueTasks::compare, {"train.compare_every_steps=0"}) == Steps{3, 6, 9, 10});
}

TEST_CASE("a changed setting resumes freely, needs --allow-change, or makes another run") {
  enum class Verdict { free, needs_flag, other_run };
  using enum Verdict;
  const std::vector<std::pair<Verdict, Words>> rows{
      {free,
       {"data.path=elsewhere", "data.workers=3", "data.stage_to=/scratch", "train.threads=2", "train.log_every=7",
        "train.bucket_mib=1", "train.tuned_kernels=false", "train.stop_after_steps=3", "train.device=cpu",
        "train.on_non_finite=skip", "validate.every_epochs=5", "validate.batch=3", "validate.best_by=loss",
        "checkpoint.every_steps=2", "checkpoint.keep=5"}},
      {needs_flag,
       {"train.epochs=9", "train.steps=9", "train.micro_batch=8", "train.clip_norm=1", "train.precision=bf16",
        "train.reproducible=true", "train.sync_batch_norm=true", "optimizer.lr=0.5", "optimizer.weight_decay=0.1",
        "schedule.name=cosine"}},
      {other_run,
       {"seed=1", "family=points", "data.fold=1", "train.global_batch=8", "train.drop_last=true",
        "train.replacement=true", "optimizer.name=adam", "optimizer.momentum=0", "model.arch=resnet50",
        "model.widths=[8,8]"}},
  };
  const EarlierRun earlier{.job = settings_of({})};
  for (const auto& row : rows) {
    for (const std::string& assignment : row.second) {
      CAPTURE(assignment);
      const std::string key = assignment.substr(0, assignment.find('='));
      const auto now = settings_of({assignment});
      const auto resume = [&](bool allow_change) { return earlier.check_same(*now, {}, {"my-folder"}, allow_change); };
      if (row.first == free) {
        CHECK(resume(false).empty());
        continue;
      }
      check_refused_with([&] { resume(false); }, {"my-folder", "another run", key + " is "});
      if (row.first == other_run) {
        check_refused([&] { resume(true); }, key + " is ");
      } else {
        check_refused([&] { resume(false); }, "--allow-change");
        CHECK(resume(true).size() == 1);
      }
    }
  }
}

TEST_CASE("a reproducible run also keeps the settings and hardware that decide its rounding") {
  EarlierRun earlier{.job = settings_of({"train.reproducible=true"})};
  for (const char* assignment : {"train.threads=2", "train.tuned_kernels=false", "train.tf32=false"}) {
    const auto now = settings_of({"train.reproducible=true", assignment});
    check_refused([&] { earlier.check_same(*now, {}, {"my-folder"}); }, "train.reproducible");
    CHECK(earlier.check_same(*now, {}, {"my-folder"}, /*allow_change=*/true).size() == 1);
  }
  const EarlierRun with_two_threads{.job = settings_of({"train.reproducible=true", "train.threads=2"})};
  const auto with_one_thread = settings_of({"train.reproducible=true", "train.threads=1"});
  check_refused_with([&] { with_two_threads.check_same(*with_one_thread, {}, {"my-folder"}); },
                     {"train.threads is 1, but was 2", "train.reproducible"});
  earlier.checkpoint = Checkpoint{.state = {.hardware = "one"}};
  check_refused([&] { earlier.check_same(*earlier.job, {.hardware = "another"}, {"my-folder"}); }, "hardware");
}

TEST_CASE("a run keeps its training data, and its validation data once it has a best checkpoint") {
  EarlierRun earlier{settings_of({}), Checkpoint{.state = {.train_hash = "a", .val_hash = "b"}}};
  const auto resume = [&](const char* train, const char* val) {
    return earlier.check_same(*earlier.job, {.train_hash = train, .val_hash = val}, {"my-folder"},
                              /*allow_change=*/true);
  };
  check_refused([&] { resume("x", "b"); }, "training data");
  CHECK(resume("a", "x").empty());
  earlier.checkpoint->state.best = {{"value", 1}};
  check_refused([&] { resume("a", "x"); }, "validation data");
  CHECK(resume("a", "b").empty());
}

TEST_CASE("batch sizes that are unset follow from the rank count") {
  struct Row {
    Words settings;
    int ranks;
    Steps global_and_micro;
  };
  for (const Row& row : std::vector<Row>{{{}, 3, {96, 32}},
                                         {{"train.micro_batch=0"}, 3, {96, 32}},
                                         {{"train.micro_batch=4"}, 1024, {4096, 4}},
                                         {{"train.micro_batch=0", "train.global_batch=10"}, 3, {10, 4}},
                                         {{"train.micro_batch=0", "train.global_batch=10"}, 1024, {10, 1}}}) {
    const BatchSizes sizes = choose_batch_sizes(settings_of(row.settings)->train, row.ranks);
    CHECK(Steps{sizes.global_batch, sizes.micro_batch} == row.global_and_micro);
  }
}

TEST_CASE("buffers of every type move by the mean of their changes, weighted by samples") {
  const at::Tensor real = at::tensor({1.0F, -INFINITY, INFINITY});
  const at::Tensor small = at::full({1}, 9, at::kByte);
  const at::Tensor flag = at::zeros({1}, at::kBool);
  nn::BufferChanges changes;
  for (const at::Tensor& buffer : {real, small, flag, real}) changes.add(buffer);
  REQUIRE(changes.values() == 5);
  const at::Tensor sums = at::zeros({5});
  const at::Tensor samples = at::zeros({1});
  changes.save();
  real[0].add_(4), small.sub_(4), flag.fill_(true);
  real[2].fill_(7);
  changes.record(3, sums, samples);
  changes.restore();
  real[2].fill_(3);
  changes.record(1, sums, samples);
  changes.restore();
  changes.apply(sums, samples);
  CHECK(real.equal(at::tensor({4.0F, -INFINITY, 6.0F})));
  CHECK(small.item<int>() == 6);
  CHECK(flag.item<bool>());
}

/// y = weight * scale * x, where the forward pass doubles the buffer `scale` before it uses it.
struct Line : torch::nn::Module {
  at::Tensor weight = register_parameter("weight", at::ones({1}, at::kDouble));
  at::Tensor scale = register_buffer("scale", at::ones({1}, at::kDouble));

  Sums measure(const Batch& batch) const { return {{"y", (weight * scale.mul_(2) * batch["x"]).sum()}}; }
  static Terms loss(const Sums& sums, const Counts& counts) { return {{"y", sums.at("y") / counts.at("samples")}}; }
};

TEST_CASE("a step sums the micro-batches' gradients, clips, updates, and commits buffers once") {
  Line model;
  const auto comm = make_lone_communicator();
  Replica replica(model, {.terms = {{"y"}}}, {.optimizer = {.momentum = 0}, .clip_norm = 10}, *comm);
  const auto step = [&](double first, double second) {
    const auto batch = [](double x) { return Batch{.tensors = {{"x", at::full({1}, x, at::kDouble)}}, .samples = 1}; };
    training_step(model, replica, replica.make_input(0, 2, {batch(first), batch(second)}, /*rate=*/0.1, *comm));
  };
  step(1, 3);  // Both micro-batches see scale = 2, so the gradient is 2 * mean(x) = 4.
  CHECK(model.weight.item<double>() == doctest::Approx(0.6));
  CHECK(model.scale.item<double>() == 2);
  step(1, NAN);
  CHECK(model.weight.item<double>() == doctest::Approx(0.6));
  CHECK(model.scale.item<double>() == 2);
  step(10, 30);  // The gradient of 80 is clipped to 10.
  CHECK(model.weight.item<double>() == doctest::Approx(-0.4));
  CHECK(model.scale.item<double>() == 4);
}

}  // namespace
}  // namespace lockstep::test
