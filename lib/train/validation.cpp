#include "lib/train/validation.h"

#include <ATen/ATen.h>

#include <climits>

#include "lib/core/long_work.h"
#include "lib/data/loader.h"
#include "lib/device/uploader.h"
#include "lib/graph/exported_model.h"
#include "lib/ops/packed_weights.h"
#include "lib/report/progress.h"
#include "lib/train/step/generator.h"
#include "lib/train/step/model_buffers.h"
#include "lib/train/threads.h"

namespace lockstep {
namespace {

constexpr Label kValidation{"validation"};

/// In one copy, because each copy makes the host wait for the GPU.
void bring_rows_to_host(ValidationProgress& progress) {
  std::vector<at::Tensor> rows;
  rows.reserve(progress.batches.size());
  for (const auto& [number, batch] : progress.batches) rows.push_back(batch.rows);
  if (rows.empty()) return;
  const at::Tensor all = at::cat(rows).cpu();
  for (int64_t first = 0; auto& [number, batch] : progress.batches) {
    batch.rows = all.narrow(0, first, batch.rows.size(0));
    first += batch.rows.size(0);
  }
}

/// One rank's part of a validation.
class Scorer {
 public:
  Scorer(FamilyModel& model, const Reader& split, const RunSettings& settings, World& world,
         const ValidationControl& control)
      : model_(model),
        split_(split),
        control_(control),
        layout_(model.score_layout()),
        batch_size_(settings.validation_batch(layout_)),
        workers_(std::min(loader_threads(settings, world), layout_.has_large_samples ? 2 : INT_MAX)),
        device_(world.devices.device()) {
    for (const auto& [key, buffer] : buffers_written_in_place(model.module())) buffers_.add(buffer);
    buffers_.save();
  }

  int64_t batches() const { return divide_up(split_.size(), batch_size_); }
  bool gives_up() {
    has_given_up_ = has_given_up_ || (control_.gives_up && control_.gives_up());
    return has_given_up_;
  }

  /// Scores the batches with these numbers, or the first ones of them if it gives up or the results are due to be
  /// kept. `show` gets the fraction of the batches that is done.
  ValidationProgress score(std::span<const int64_t> numbers, const std::function<void(double)>& show) {
    Loader loader(
        [&, next = numbers.begin()]() mutable {
          return next != numbers.end() ? std::optional(validation_draws(split_.size(), batch_size_, *next++))
                                       : std::nullopt;
        },
        [&](Draws draws) {
          for (Draw& draw : draws) draw.interim = control_.interim;
          return model_.make_batch(split_, draws);
        },
        workers_, workers_ + 1);

    // All stays on the device until the end, so that the host can run ahead of it.
    Uploader uploader(device_);
    const at::Tensor counts = at::zeros({layout_.counts}, at::dtype(at::kLong).device(device_.id()));
    ValidationProgress scored;
    const auto show_with = [&](double of_batch) {
      show((static_cast<double>(scored.batches.size()) + of_batch) / static_cast<double>(numbers.size()));
    };
    const LongWorkListener listener([&](double done) {
      show_with(done);
      return gives_up();
    });
    const Stopwatch stopwatch;
    for (const int64_t number : numbers) {
      if (gives_up()) break;
      Batch batch = loader.next().value();
      uploader.send(batch.all_tensors());
      const std::optional<MetricTotals> of_batch = score_unless_interrupted(batch);
      buffers_.restore();
      if (!of_batch) break;
      counts.add_(of_batch->counts.to(device_.id()));
      scored.batches[number] = {of_batch->rows.to(at::kDouble, /*non_blocking=*/false, /*copy=*/true), of_batch->names};
      show_with(0);
      if (stopwatch.seconds() > control_.keep_every_seconds) break;
    }
    bring_rows_to_host(scored);
    const at::Tensor on_host = counts.cpu();
    scored.counts.assign(on_host.const_data_ptr<int64_t>(), on_host.const_data_ptr<int64_t>() + layout_.counts);
    return scored;
  }

 private:
  std::optional<MetricTotals> score_unless_interrupted(const Batch& batch) try {
    seed_generator(batch, device_.id());
    return model_.score(batch);
  } catch (const Interrupted&) {
    return std::nullopt;
  }

  FamilyModel& model_;
  const Reader& split_;
  const ValidationControl& control_;
  ScoreLayout layout_;
  int64_t batch_size_;
  int workers_;
  const Device& device_;
  // A layer that writes its buffers or draws random numbers even in evaluation mode must not make the ranks differ.
  nn::BufferChanges buffers_;
  bool has_given_up_ = false;
};

/// The counts can be large, so they are summed by an all-reduce. Only rank 0 gets the rows, and the other ranks only
/// learn which of the split's `batches` are scored.
void add_from_all_ranks(ValidationProgress mine, ValidationProgress& all, int64_t batches, Communicator& comm) {
  all.counts.resize(mine.counts.size());
  const at::Tensor counts = at::tensor(std::exchange(mine.counts, {}), at::kLong);
  if (counts.numel() > 0) comm.all_reduce(counts, kValidation).wait();
  for (size_t i = 0; i < all.counts.size(); ++i) all.counts[i] += counts.const_data_ptr<int64_t>()[i];
  for (const std::string& part : gather_bytes_on_root(comm, mine.to_bytes(), kValidation)) all.add(part);
  std::string is_scored(batches, 0);
  for (const auto& [number, batch] : all.batches) is_scored[number] = 1;
  is_scored = broadcast_bytes(comm, std::move(is_scored), kValidation);
  for (int64_t number = 0; number < batches; ++number) {
    if (is_scored[number] != 0) all.batches.try_emplace(number);
  }
}

}  // namespace

Json validate(FamilyModel& model, const Reader& split, const RunSettings& settings, World& world, Log& log,
              bool interim) {
  Json scores = validate_unless([] { return false; }, model, split, settings, world, log, interim).value();
  scores.erase(kScoreDetails);
  return scores;
}

std::optional<Json> validate_unless(const std::function<bool()>& gives_up, FamilyModel& model, const Reader& split,
                                    const RunSettings& settings, World& world, Log& log, bool interim) {
  const auto totals = score_split(model, split, settings, world, log, {.interim = interim, .gives_up = gives_up});
  return totals ? std::optional(summarise_split(model, *totals, split, world.comm)) : std::nullopt;
}

std::optional<MetricTotals> score_split(FamilyModel& model, const Reader& split, const RunSettings& settings,
                                        World& world, Log& log, const ValidationControl& control) {
  Scorer scorer(model, split, settings, world, control);
  ValidationProgress all = control.earlier;
  const auto samples_in = [&](double batches) {
    return batches / static_cast<double>(scorer.batches()) * static_cast<double>(split.size());
  };
  Progress progress(log, "validating", split.size(),
                    static_cast<int64_t>(samples_in(static_cast<double>(all.batches.size()))));
  const ops::KeepPackedWeights between_batches;
  const bool was_training = model.module().is_training();
  model.module().eval();
  for (bool has_given_up = false; std::ssize(all.batches) < scorer.batches() && !has_given_up;) {
    std::vector<int64_t> left;
    for (int64_t number = 0; number < scorer.batches(); ++number) {
      if (!all.batches.contains(number)) left.push_back(number);
    }
    const Span mine = share_of(std::ssize(left), world.comm.rank(), world.comm.size());
    const auto show = [&](double done) {
      progress.update_partly(
          samples_in(static_cast<double>(all.batches.size()) + done * static_cast<double>(left.size())));
    };
    add_from_all_ranks(scorer.score(std::span(left).subspan(mine.begin, mine.size()), show), all, scorer.batches(),
                       world.comm);
    if (std::ssize(all.batches) == scorer.batches()) break;
    if (control.keep) control.keep(all);
    has_given_up = on_any_rank(world.comm, scorer.gives_up(), kValidation);
  }
  model.module().train(was_training);
  if (std::ssize(all.batches) < scorer.batches()) return std::nullopt;
  return world.comm.is_root() ? all.totals() : MetricTotals();
}

Json summarise_split(const FamilyModel& model, const MetricTotals& totals, const Reader& split, Communicator& comm) {
  return summarise_samples(
      model, totals, split.size(), [&](int64_t index) { return name_of_sample(split, index); }, comm);
}

Json summarise_samples(const FamilyModel& model, const MetricTotals& totals, int64_t samples,
                       const std::function<std::string(int64_t)>& name_of, Communicator& comm) {
  if (!comm.is_root()) return broadcast_json(comm, {}, kValidation);
  Json scores = {{"samples", samples}};
  scores.update(model.summarise(totals));
  if (const Json::json_pointer worst = Json::json_pointer() / kScoreDetails / "worst"; scores.contains(worst)) {
    for (Json& sample : scores[worst]) sample["name"] = name_of(sample.at("index"));
  }
  return broadcast_json(comm, scores, kValidation);
}

void try_validation(FamilyModel& model, const Reader& data, const RunSettings& settings, World& world) {
  const ScoreLayout layout = model.score_layout();
  model.make_batch(data, validation_draws(data.size(), settings.validation_batch(layout), 0));
  if (!graph::ExportedModel::in(model.module()) || layout.has_large_samples) return;
  Batch batch = model.make_batch(data, validation_draws(data.size(), 1, 0));
  batch.samples = 1;
  batch.keys = at::zeros({1}, at::kLong);
  for (at::Tensor* tensor : batch.all_tensors()) *tensor = tensor->to(world.devices.device().id());
  model.module().eval();
  with_context("validation", [&] { model.score(batch); });
  model.module().train();
}

}  // namespace lockstep
