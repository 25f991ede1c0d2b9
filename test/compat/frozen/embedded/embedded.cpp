// Trains one model in each of the ways that release 089d0d6 offers, and writes the weights that each way ends with.
//   embedded FOLDER

#include <ATen/ATen.h>

#include "lib/train/attempt.h"
#include "lib/train/loop.h"
#include "lib/train/run.h"
#include "lib/train/splits.h"

namespace lockstep {
class Attempt;
class Replica;
class Trainer;
}  // namespace lockstep

using namespace lockstep;

namespace {

constexpr int64_t kSteps = 12;
using Row = std::array<double, 3>;  // Two inputs, and then y.

void expect(bool condition, const char* what) {
  if (!condition) fail("expected that {}", what);
}

class Rows : public Items {
 public:
  const Description& description() const override { return description_; }
  int64_t size() const override { return 48; }
  int64_t typical_bytes() const override { return sizeof(Row); }
  uint64_t stamp(int64_t item) const override { return item; }
  Record convert(int64_t item) const override {
    const double a = std::sin(item), b = std::cos(3.0 * item);
    const Row row{a, b, 0.5 * a - 0.25 * b};
    const ByteView bytes = bytes_of(row);
    return {{DType::float64, {3}, {bytes.begin(), bytes.end()}}};
  }

 private:
  Description description_{"line", {{"row", DType::float64, 1}}};
};

at::Tensor latest_weight;  // Of the model that was made last, since train() and Attempt do not show theirs.

struct Linear : torch::nn::Module {
  Linear() : weight(register_parameter("weight", at::zeros({2}, at::kDouble))) { latest_weight = weight; }
  at::Tensor weight;
};

/// Its loss has a count and a global sum, so that a step takes every kind of collective.
struct Line {
  static constexpr const char* kName = "line";
  using Model = Linear;
  using Sample = at::Tensor;
  struct Settings {
    void declare(Schema& /*schema*/) {}
    static std::string model_name() { return "linear"; }
  };

  static std::vector<Importer> importers() { return {}; }
  static std::unique_ptr<Items> generate(const Settings&, const std::string&) { return std::make_unique<Rows>(); }
  Line(Settings&, const Description&) {}
  static void check(const Reader&) {}
  static std::shared_ptr<Model> make_model() { return std::make_shared<Model>(); }
  static std::vector<std::string> load_pretrained(Model&) { return {}; }

  static Sample load(const Reader& reader, const Draw& draw) {
    Array row = reader.open(draw.index)->read("row");
    return at::from_blob(row.bytes.data(), row.shape, at::kDouble).clone();
  }
  static Batch collate(std::span<const Sample> samples) {
    const at::Tensor rows = at::stack({samples.data(), samples.size()});
    return {{{"x", rows.slice(1, 0, 2)}, {"y", rows.select(1, 2)}}, {std::ssize(samples)}};
  }

  static LossLayout loss_layout() { return {{{"squares"}, {"bias", 0.01, true}}, {"rows"}, {{"errors", {}}}}; }
  static Sums measure(Model& model, const Batch& batch) {
    const at::Tensor errors = batch["x"].matmul(model.weight) - batch["y"];
    return {{"squares", errors.square().sum()}, {"errors", errors.sum()}};
  }
  static Terms loss(const Sums& sums, const Counts& counts) {
    return {{"squares", sums.at("squares") / counts.at("rows")}, {"bias", sums.at("errors").square()}};
  }

  static ScoreLayout score_layout() { return {1, 1, {{"loss", false}}}; }
  static Tally score(Model& model, const Batch& batch) {
    return {at::full({1}, batch.samples, at::kLong), measure(model, batch).at("squares").view({1, 1})};
  }
  static Json summarise(const Tally& tally) {
    return {{"loss", tally.rows.sum().item<double>() / tally.counts.item<double>()}};
  }
  static PredictionFiles prediction_files(const Path&) { return {}; }
  static std::string predict(const Ensemble<Model>&, std::span<const Path>, std::span<const Path>) { return ""; }
};

int64_t own_steps = 0;

/// The same family without the templates: it overrides every virtual function.
class OwnLoop : public FamilyLoop {
 public:
  using FamilyLoop::FamilyLoop;

  torch::nn::Module& model() override { return model_; }
  std::vector<std::string> load_pretrained() override { return {}; }
  LossLayout loss_layout() const override { return Line::loss_layout(); }
  ScoreLayout score_layout() const override { return Line::score_layout(); }
  void check(const Reader&) const override {}

  Batch make_batch(const Reader& reader, const Draws& draws) const override {
    std::vector<at::Tensor> samples;
    for (const Draw& draw : draws) samples.push_back(Line::load(reader, draw));
    return Line::collate(samples);
  }

  void accumulate(Replica& replica, const StepInput& input) override {
    ++own_steps;
    GlobalSums global = replica.zero_global_sums();
    for (const Batch& batch : input.batches) {
      const at::NoGradGuard no_gradients;
      global.add(Line::measure(model_, batch));
    }
    replica.reduce(global);
    for (const Batch& batch : input.batches) {
      replica.backward(Line::loss(global.substitute(Line::measure(model_, batch)), input.counts), batch,
                       &batch == &input.batches.back() ? Turn::last : Turn::more_follow);
    }
  }

  void rehearse(const Batch& batch) override { FamilyLoop::rehearse(batch); }
  Tally score(const Batch& batch) override {
    const at::NoGradGuard no_gradients;
    return Line::score(model_, batch);
  }
  Json summarise(const Tally& tally) const override { return Line::summarise(tally); }
  Illustration illustrate(const Reader&, const Draw&) override { return {}; }
  PredictionFiles prediction_files(const Path&) const override { return {}; }
  std::string predict(std::span<const std::unique_ptr<FamilyLoop>>, std::span<const Path>,
                      std::span<const Path>) override {
    return "";
  }

 private:
  Linear model_;
};

class OwnSetup : public FamilySetup {
 public:
  void declare(Schema&) override {}
  std::string model_name() const override { return "linear"; }
  std::unique_ptr<Items> generate(const std::string&) const override { return std::make_unique<Rows>(); }
  std::unique_ptr<FamilyLoop> make_loop(const Description&, const Precision&) override {
    return std::make_unique<OwnLoop>();
  }
};

/// It leaves the global batch open, and sets the steps through the job's members.
std::unique_ptr<Job> make_job(Families family) {
  auto job = std::make_unique<Job>(parse_overrides({"data.path=synthetic", "train.precision=fp64", "train.threads=1",
                                                    "train.micro_batch=4", "train.clip_norm=0.4", "optimizer.lr=0.1"}),
                                   family);
  job->train.steps = kSteps;
  return job;
}

/// Three micro-batches, so that one of two ranks has a single one and the other has several.
std::unique_ptr<Job> make_uneven_job(Families family) {
  auto job = make_job(family);
  job->train.global_batch = 12;
  return job;
}

void check_job(Families family, World& world) {
  const auto job = make_job(family);
  job->require_same_on_all_ranks(world.comm);
  const auto stored = job->parse_stored(job->schema().to_yaml(), "stored");
  expect(job->differences_from(*stored).empty(), "stored settings read back the same");

  const auto data = open_split(*job, "train", world.comm);
  BatchPlan (*const plan_of)(Job&, const Reader&, int) = &make_batch_plan;
  expect(plan_of(*job, *data, 5).global_batch() == 20, "an open global batch is a micro-batch for each rank");
  expect(job->train.global_batch == 20, "make_batch_plan() fixes the global batch");
  const std::vector<Job::Change> changes = job->changes_from(*stored);
  expect(changes.size() == 1 && changes[0].text.starts_with("train.global_batch"), "the change is found");
  expect(job->compute_threads(world) == 1 && job->loader_threads(world) >= 1, "the thread counts follow the settings");
  expect(job->validation_batch({}) == 4 && job->entry().name == "line", "the job describes itself");
}

void with_train(Families family, const Path& folder, World& world, Log& log) {
  expect(train(*make_uneven_job(family), folder, world, log) == ExitStatus::finished, "train() finishes");
}

ExitStatus attempt_once(Job& job, const RunPaths& paths, World& world, Log& log) {
  const auto files = world.comm.is_root() ? std::make_unique<RunFolder>(paths) : nullptr;
  EarlierRun earlier = EarlierRun::read(paths, files.get(), job, world.comm);
  earlier.pass_on(job);
  expect(job.train.global_batch == 12, "the earlier run passes its global batch on");
  const auto data = open_split(job, job.data.train_split, world.comm);
  const auto val = open_validation_split(job, world.comm);
  Attempt attempt(job, *data, val.get(), paths, files.get(), world, log);
  attempt.continue_from(std::move(earlier), false);
  return attempt.run();
}

void with_attempts(Families family, const Path& folder, World& world, Log& log) {
  const auto first = make_uneven_job(family);
  first->train.stop_after_steps = 5;
  expect(attempt_once(*first, {folder}, world, log) == ExitStatus::paused, "the first attempt pauses");
  // A process keeps a run's folder locked until it ends, so the second attempt resumes a copy.
  const RunPaths copy{folder.string() + "-resumed"};
  if (world.comm.is_root()) {
    std::filesystem::copy(folder, copy.folder, std::filesystem::copy_options::recursive);
    std::filesystem::remove(copy.claim());
  }
  expect(attempt_once(*make_job(family), copy, world, log) == ExitStatus::finished, "the second attempt finishes");
}

void with_trainer(Families family, const Path& /*folder*/, World& world, Log& log) {
  const auto job = make_uneven_job(family);
  const auto data = open_split(*job, "train", world.comm);
  const std::unique_ptr<FamilyLoop> loop = job->make_loop(data->description(), world);
  Trainer trainer(*job, *loop, *data, world, world.comm, log);
  trainer.describe();
  trainer.seek({0, trainer.schedule().total_steps});
  while (trainer.step() < kSteps) trainer.take_step();
  expect(trainer.replica().terms().numel() == 2 && trainer.plan().global_batch() == 12, "the trainer shows its state");
}

void step_by_hand(Job& job, FamilyLoop& loop, const Reader& data, World& world) {
  const BatchPlan plan = make_batch_plan(job, data, world.comm.size());
  Replica replica(loop.model(), loop.loss_layout(), {job.optimizer, job.train.clip_norm, 1 << 20}, world.comm);
  for (int64_t step = 0; step < kSteps; ++step) {
    std::vector<Batch> batches;
    const Span share = share_of(plan.micro_batches_in(step), world.comm.rank(), world.comm.size());
    for (int64_t i = share.begin; i < share.end; ++i) {
      const Draws draws = plan.draws(step, i);
      batches.push_back(loop.make_batch(data, draws));
      batches.back().samples = std::ssize(draws);
    }
    StepInput input = replica.make_input(step, plan.samples_in(step), std::move(batches), job.optimizer.lr, world.comm);
    input.micro_batches = plan.micro_batches_in(step);
    replica.begin_step(input);
    loop.accumulate(replica, input);
    replica.finish_step(input);
  }
}

void with_replica(Families family, const Path& /*folder*/, World& world, Log& /*log*/) {
  const auto job = make_uneven_job(family);
  const auto data = open_split(*job, "train", world.comm);
  step_by_hand(*job, *job->make_loop(data->description(), world), *data, world);
}

void with_loop(Families family, World& world) {
  const auto job = make_uneven_job(family);
  const auto data = open_split(*job, "train", world.comm);
  const Precision precision = Precision::named("fp64", at::kCPU);
  expect(dynamic_cast<Setup<Line>*>(job->family.get()) != nullptr, "make_family_entry() makes a Setup");
  expect(dynamic_cast<Loop<Line>*>(job->family->make_loop(data->description(), precision).get()) != nullptr,
         "a Setup makes a Loop");
  Line::Settings settings;
  Loop<Line> loop(settings, data->description(), precision);
  prepare_model(loop.model(), at::kCPU, at::kDouble);
  step_by_hand(*job, loop, *data, world);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const Path folder = argv[1];
  return run_on_all_ranks([&](World& world) {
    Log log(world.comm.is_root());
    const std::array templated{make_family_entry<Line>()};
    const std::array own{FamilyEntry{"line", {}, [] { return std::make_unique<OwnSetup>(); }}};
    Json weights;
    const auto note = [&](const std::string& way) {
      weights[way] = {latest_weight[0].item<double>(), latest_weight[1].item<double>()};
    };

    const std::map<std::string, decltype(&with_train)> ways{
        {"train", with_train}, {"Attempt", with_attempts}, {"Trainer", with_trainer}, {"Replica", with_replica}};
    for (const auto& [name, way] : ways) {
      way(templated, folder / name, world, log);
      note(name);
      way(own, folder / (name + "-own"), world, log);
      note(name + " with an own FamilyLoop");
    }
    expect(own_steps == kSteps * std::ssize(ways), "every step calls the overridden accumulate() once");
    with_loop(templated, world);
    note("Loop");
    check_job(templated, world);

    if (world.comm.is_root()) write_json(folder / "weights.json", weights);
    return ExitStatus::finished;
  });
}
