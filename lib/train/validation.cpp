#include "lib/train/validation.h"

#include <ATen/ATen.h>

#include "lib/data/loader.h"
#include "lib/report/progress.h"

namespace lockstep {
namespace {

constexpr Label kValidation{"validation"};

// Ranks hold consecutive runs of batches, so rank order is sample order.
at::Tensor gather_rows(const std::string& mine, int64_t columns, Communicator& comm) {
  std::string all;
  for (const std::string& part : gather_bytes(comm, mine, kValidation)) all += part;
  at::Tensor values = at::empty({static_cast<int64_t>(all.size() / sizeof(double))}, at::kDouble);
  std::ranges::copy(all, static_cast<char*>(values.data_ptr()));
  return values.view({columns > 0 ? values.numel() / columns : 0, columns});
}

}  // namespace

Json validate(FamilyLoop& loop, const Reader& split, const Job& job, World& world, Log& log) {
  const ScoreLayout layout = loop.score_layout();
  const int64_t batch_size = job.validation_batch();
  const Span mine = share_of(divide_up(split.size(), batch_size), world.comm.rank(), world.comm.size());
  const int workers = job.loader_threads(world);
  Loader loader(
      [&, next = mine.begin]() mutable {
        return next < mine.end ? std::optional(validation_draws(split.size(), batch_size, next++)) : std::nullopt;
      },
      [&](const Draws& draws) { return loop.make_batch(split, draws); }, workers, workers + 1);

  const at::Tensor totals = at::zeros({layout.counts + 1}, at::kLong);
  const at::Tensor counts = totals.narrow(0, 1, layout.counts);
  const at::Tensor samples = totals[0];
  std::string rows;
  loop.model().eval();
  Progress progress(log, "validating", split.size());
  for (int64_t done = 1; const std::optional<Batch> batch = loader.next(); ++done) {
    const Tally tally = loop.score(*batch);
    counts.add_(tally.counts);
    samples.add_(batch->samples);
    const at::Tensor new_rows = tally.rows.to(at::kCPU, at::kDouble).contiguous();
    rows.append(static_cast<const char*>(new_rows.const_data_ptr()), new_rows.nbytes());
    progress.update(split.size() * done / mine.size());
  }
  loop.model().train();

  world.comm.all_reduce(totals, kValidation).wait();
  Json scores = {{"samples", samples.item<int64_t>()}};
  scores.update(loop.summarise({counts, gather_rows(rows, layout.columns, world.comm)}));
  return scores;
}

}  // namespace lockstep
