#include "lib/bench/self_test.h"

#include <ATen/ATen.h>

#include <set>

#include "lib/bench/collective_contract.h"
#include "lib/core/text.h"
#include "lib/train/checkpoint/run_folder.h"
#include "lib/train/run.h"
#include "lib/train/startup.h"
#include "lib/train/step/step_runner.h"

namespace lockstep {
namespace {

constexpr Label kSelfTest{"the self-test"};
constexpr int64_t kFullStepsPerEpoch = 6;  // A short step follows them.
constexpr int64_t kSteps = 10;
constexpr int64_t kPause = 5;
constexpr double kSameInFp64 = 1e-7;

using Assignments = std::vector<std::string>;

/// The largest difference, as a fraction of the largest expected value. It is infinite if a value is not finite.
double difference(const at::Tensor& found, const at::Tensor& expected) {
  const at::Tensor exact = expected.to(at::kDouble);
  const auto share = ((found.to(at::kDouble) - exact).abs().max() / exact.abs().max().clamp_min(1e-3)).item<double>();
  return std::isfinite(share) ? share : INFINITY;
}

double difference(const Checkpoint& found, const Checkpoint& expected) {
  double largest = 0;
  for (const auto part : {&Checkpoint::model, &Checkpoint::optimizer}) {
    for (const auto& [name, tensor] : expected.*part)
      largest = std::max(largest, difference((found.*part).at(name), tensor));
  }
  return largest;
}

/// Passes collectives on, and repeats each sum with host MPI in float64.
class Checked : public Communicator {
 public:
  Checked(Communicator& inner, Communicator& host) : inner_(inner), host_(host) {}

  int rank() const override { return inner_.rank(); }
  int size() const override { return inner_.size(); }
  std::string name() const override { return inner_.name(); }

  Pending all_reduce(const at::Tensor& values, Label label) override {
    const at::Tensor before = values.clone();
    return Pending([=, this, pending = inner_.all_reduce(values, label)] {
      pending.wait();
      const at::Tensor found = values.cpu();
      const at::Tensor expected = before.cpu().to(at::kDouble);
      host_.all_reduce(expected, label).wait();
      largest_difference = std::max(largest_difference, difference(found, expected));
      hash = hash_tensors({{"", found}}, hash);
      ++sums;
    });
  }
  Pending broadcast(const at::Tensor& values, Label label) override { return inner_.broadcast(values, label); }
  Pending all_gather(const at::Tensor& mine, const at::Tensor& all, Label label) override {
    return inner_.all_gather(mine, all, label);
  }

  Pending exchange(const std::vector<Transfer>& sends, const std::vector<Transfer>& receives, Label label) override {
    return inner_.exchange(sends, receives, label);
  }

  double largest_difference = 0;
  uint64_t hash = 0;
  int64_t sums = 0;

 private:
  Communicator& inner_;
  Communicator& host_;
};

class SelfTest {
 public:
  SelfTest(const Config& recipe, Families families, Path scratch, World& world, Log& log)
      : families_(families), scratch_(std::move(scratch)), world_(world), log_(log) {
    // Two micro-batches a rank; in the short step one, and the last rank has none.
    const int64_t micro_batch = RunSettings(recipe, families).train.micro_batch;
    const int64_t ranks = world.comm.size();
    const int64_t batch = 2 * micro_batch * ranks;
    const int64_t samples = kFullStepsPerEpoch * batch + micro_batch * std::max<int64_t>(ranks - 1, 1);
    recipe_ = overlay(
        recipe, parse_overrides({"data.path=synthetic", fmt::format("data.generated.samples={}", samples),
                                 fmt::format("train.global_batch={}", batch), fmt::format("train.steps={}", kSteps)}));
  }

  Json run_all() {
    check_gradients();
    check_collectives();
    const Outcome eager = run("eager", {"train.precision=fp64", "train.graph=false"});
    const Outcome usual = world_.devices.comm().can_be_captured() ? run("graph", {"train.precision=fp64"}) : eager;
    check_replay(usual, eager);
    check_resume(usual);
    for (const char* precision : {"fp32", "bf16", "fp16"}) check_precision(precision, eager);
    return results_;
  }

 private:
  struct Outcome {
    Checkpoint checkpoint;
    Json summary;
  };

  const Device& device() const { return world_.devices.device(); }
  Config settings(const Assignments& changes) const { return overlay(recipe_, parse_overrides(changes)); }

  Outcome run(const std::string& name, const Assignments& changes) {
    const RunPaths paths{scratch_ / name};
    RunSettings unresolved(settings(changes), families_);
    Log silent(/*speaks=*/false);
    train(unresolved, paths.folder, world_, silent);
    world_.alarm.set_witness({});  // The witness holds the folder's lock.
    const std::string summary = world_.comm.is_root() ? read_file(paths.summary()) : "";
    return {Checkpoint::read(paths.latest(), world_.comm),
            parse_json(broadcast_bytes(world_.comm, summary, kSelfTest), paths.summary())};
  }

  void add(const std::string& check, const char* result, const std::string& detail) {
    log_.info("{:8} {}: {}", result, check, detail);
    results_.push_back({{"check", check}, {"result", result}, {"detail", detail}});
  }

  /// Shows the detail of the first rank that failed.
  void judge(const std::string& check, bool passed, const std::string& detail) {
    const std::vector<std::string> faults = gather_bytes(world_.comm, passed ? "" : detail, kSelfTest);
    const auto fault = std::ranges::find_if_not(faults, &std::string::empty);
    if (fault == faults.end()) {
      add(check, "ok", detail);
    } else {
      add(check, "failed", fmt::format("{} [rank {}]", *fault, fault - faults.begin()));
    }
  }

  void check_gradients() {
    RunSettings unresolved(settings({"train.precision=fp32"}), families_);
    const PreparedRun run = prepare_run(unresolved, {}, world_, log_);
    Checked checked(world_.devices.comm(), world_.comm);
    StepRunner runner(run.settings, *run.model, *run.train_data, world_, checked, log_);
    runner.describe_ranks();
    for (runner.seek({0, kSteps}); runner.step() < kSteps;) runner.take_step();

    const std::vector<std::string> hashes = gather_bytes(world_.comm, std::to_string(checked.hash), kSelfTest);
    const bool agree = std::set(hashes.begin(), hashes.end()).size() == 1;
    judge("gradients", agree && checked.largest_difference <= 1e-5,
          fmt::format("{} summed by {} are within {:.1e} of MPI in float64, and {} on all ranks",
                      format_count(checked.sums, "bucket"), checked.name(), checked.largest_difference,
                      agree ? "the same bits" : "NOT the same bits"));
  }

  void check_collectives() {
    const auto fault = find_broken_promise(world_.devices.comm(), device().id());
    judge("collectives", !fault, fault.value_or("sums, broadcasts, gathers and exchanges are exact"));
  }

  void check_replay(const Outcome& graph, const Outcome& eager) {
    const int64_t replayed = graph.summary.at("replayed_steps");
    if (replayed == 0) {
      add("graph", "skipped",
          device().is_gpu() ? "no step is replayed as a CUDA graph with this transport or recipe"
                            : "CUDA graphs need GPUs");
      return;
    }
    const double apart = difference(graph.checkpoint, eager.checkpoint);
    judge("graph", apart <= kSameInFp64,
          fmt::format("with {} of {} steps replayed, the fp64 weights are within {:.1e} of eager", replayed, kSteps,
                      apart));
  }

  void check_resume(const Outcome& unbroken) {
    run("resumed", {"train.precision=fp64", fmt::format("train.stop_after_steps={}", kPause)});
    const double apart = difference(run("resumed", {"train.precision=fp64"}).checkpoint, unbroken.checkpoint);
    // cuDNN may add in any order.
    judge("resume", apart <= (device().is_gpu() ? kSameInFp64 : 0),
          fmt::format("paused after step {}, the fp64 weights are within {:.1e} of the unbroken run", kPause, apart));
  }

  void check_precision(const std::string& precision, const Outcome& exact) {
    if (precision == "bf16" && on_any_rank(world_.comm, device().is_gpu() && !device().card().has_bf16, kSelfTest)) {
      add(precision, "skipped", "a GPU does not support bf16");
      return;
    }
    // A scale that cannot overflow, since a skipped step would make it another run.
    const double loss =
        run(precision, {"train.precision=" + precision, "train.loss_scale=256"}).summary["val"].at("loss");
    const double expected = exact.summary["val"].at("loss");
    judge(precision, std::abs(loss - expected) <= 0.02 * std::abs(expected),
          fmt::format("the validation loss is {:.4f}, and {:.4f} in fp64", loss, expected));
  }

  Config recipe_;
  Families families_;
  Path scratch_;
  World& world_;
  Log& log_;
  Json results_ = Json::array();
};

}  // namespace

Json self_test(const Config& recipe, Families families, const Path& scratch, World& world, Log& log) {
  return SelfTest(recipe, families, scratch, world, log).run_all();
}

}  // namespace lockstep
