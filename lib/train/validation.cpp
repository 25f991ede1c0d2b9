#include "lib/train/validation.h"

#include <ATen/ATen.h>

#include <climits>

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

// Ranks hold consecutive runs of batches, so rank order is sample order.
at::Tensor gather_rows(const std::vector<at::Tensor>& rows, int64_t columns, Communicator& comm) {
  const at::Tensor mine = rows.empty() ? at::empty({0}) : at::cat(rows).cpu().contiguous();
  const std::string bytes(static_cast<const char*>(mine.const_data_ptr()), mine.nbytes());
  std::string all;
  for (const std::string& part : gather_bytes(comm, bytes, kValidation)) all += part;
  at::Tensor values = at::empty({static_cast<int64_t>(all.size() / sizeof(double))}, at::kDouble);
  std::ranges::copy(all, static_cast<char*>(values.data_ptr()));
  return values.view({columns > 0 ? values.numel() / columns : 0, columns});
}

std::vector<std::string> gather_names(const Json& mine, Communicator& comm) {
  std::vector<std::string> all;
  for (const std::string& part : gather_bytes(comm, to_text(mine), kValidation)) {
    for (const Json& name : parse_json_or_null(part)) all.push_back(name);
  }
  return all;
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
  const ScoreLayout layout = model.score_layout();
  const int64_t batch_size = settings.validation_batch(layout);
  const Span mine = share_of(divide_up(split.size(), batch_size), world.comm.rank(), world.comm.size());
  const int workers = std::min(loader_threads(settings, world), layout.has_large_samples ? 2 : INT_MAX);
  Loader loader(
      [&, next = mine.begin]() mutable {
        return next < mine.end ? std::optional(validation_draws(split.size(), batch_size, next++)) : std::nullopt;
      },
      [&](Draws draws) {
        for (Draw& draw : draws) draw.interim = interim;
        return model.make_batch(split, draws);
      },
      workers, workers + 1);

  // All stays on the device until the end, so that the host can run ahead of it.
  const Device& device = world.devices.device();
  Uploader uploader(device);
  const at::Tensor counts = at::zeros({layout.counts}, at::dtype(at::kLong).device(device.id()));
  std::vector<at::Tensor> rows;
  Json names = Json::array();
  int64_t samples = 0;
  // A layer that writes its buffers or draws random numbers even in evaluation mode must not make the ranks differ.
  nn::BufferChanges buffers;
  for (const auto& [key, buffer] : buffers_written_in_place(model.module())) buffers.add(buffer);
  buffers.save();
  model.module().eval();
  const ops::KeepPackedWeights between_batches;
  Progress progress(log, "validating", split.size());
  for (int64_t done = 1; done <= mine.size() && !gives_up(); ++done) {
    Batch batch = loader.next().value();
    uploader.send(batch.all_tensors());
    seed_generator(batch, device.id());
    const MetricTotals of_batch = model.score(batch);
    counts.add_(of_batch.counts.to(device.id()));
    rows.push_back(of_batch.rows.to(at::kDouble, /*non_blocking=*/false, /*copy=*/true));
    for (const std::string& name : of_batch.names) names.push_back(name);
    buffers.restore();
    samples += batch.samples;
    progress.update(split.size() * done / mine.size());
  }
  model.module().train();

  const at::Tensor totals = at::cat({at::full({1}, samples, at::kLong), counts.cpu()});
  world.comm.all_reduce(totals, kValidation).wait();
  if (totals[0].item<int64_t>() < split.size()) return std::nullopt;
  Json scores = {{"samples", totals[0].item<int64_t>()}};
  scores.update(model.summarise(
      {totals.slice(0, 1), gather_rows(rows, layout.columns, world.comm), gather_names(names, world.comm)}));
  return scores;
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
