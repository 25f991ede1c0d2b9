#include "lib/predict/rank_work.h"

#include <ATen/Context.h>

#include "lib/core/long_work.h"
#include "lib/core/signals.h"
#include "lib/data/loader.h"
#include "lib/ops/packed_weights.h"
#include "lib/train/step/model_buffers.h"

namespace lockstep::predict {
namespace {

struct LoadedBatch {
  std::vector<PredictionSample> samples;
  std::vector<const Item*> items;   // Of each sample.
  std::vector<std::string> stamps;  // Of each sample's inputs, from before they were read.
  std::map<std::string, std::string> faults;
};

/// The usual advice for a lack of memory is about training, and names no file.
template <class Action>
auto naming_lack_of_memory(const std::string& name, const Predictor& predictor, const Action& action) {
  const char* memory = "memory";
  try {
    return action();
  } catch (const c10::OutOfMemoryError&) {
    memory = "GPU memory";
  } catch (const OutOfHostMemory&) {  // NOLINT(bugprone-empty-catch): the error follows.
  } catch (const std::bad_alloc&) {   // NOLINT(bugprone-empty-catch): the error follows.
  }
  fail("out of {} while predicting {}; {}", memory, name, predictor.memory_advice());
}

class BatchRunner {
 public:
  BatchRunner(const Request& request, JournalWriter& journal) : request_(request), journal_(journal) {
    // A model that writes its buffers even in evaluation mode must not depend on the rank count.
    for (FamilyModel* model : request.models) {
      for (const auto& [key, buffer] : buffers_written_in_place(model->module())) buffers_.add(buffer);
    }
    buffers_.save();
  }

  /// Thread-safe.
  LoadedBatch load(const ItemBatch& batch) const {
    LoadedBatch loaded;
    for (const Item& item : batch.items) {
      PredictionSample sample{item.name, item.files, request_.inputs[item.input].split.get(), item.index, item.outputs};
      std::string stamp = stamp_files(item.files);
      try {
        sample.loaded =
            naming_lack_of_memory(item.name, request_.predictor, [&] { return request_.predictor.read(sample); });
      } catch (const InputError& error) {
        skip(item, error, loaded);
        continue;
      }
      loaded.samples.push_back(std::move(sample));
      loaded.items.push_back(&item);
      loaded.stamps.push_back(std::move(stamp));
    }
    return loaded;
  }

  /// Returns the lines for the log.
  std::vector<std::string> predict(LoadedBatch& batch, int64_t number) {
    if (batch.samples.empty()) return {};
    const bool writes_files = !batch.samples.front().outputs.empty();
    if (writes_files) announce(batch);
    buffers_.restore();
    at::manual_seed(make_key(Purpose::validate, number));
    if (request_.before_case) request_.before_case(batch.items.front()->case_name);
    std::vector<std::string> results;
    try {
      naming_lack_of_memory(batch.samples.front().name, request_.predictor, [&] {
        request_.models.front()->run_inference([&] { results = request_.predictor.predict(batch.samples); });
      });
    } catch (const InputError& error) {
      // A family that takes one sample at a time may go on reading it while it predicts.
      if (request_.predictor.takes_batches()) throw;
      skip(*batch.items.front(), error, batch);
      return {};
    }
    std::vector<std::string> lines;
    for (size_t i = 0; i < results.size(); ++i) {
      const Item& item = *batch.items[i];
      journal_.add(
          {item.key, batch.stamps[i], stamp_files(item.outputs), writes_files ? std::string_view() : results[i]});
      if (writes_files) lines.push_back(fmt::format("{}: {}", item.name, results[i]));
    }
    journal_.flush(/*sync=*/false);
    return lines;
  }

 private:
  void skip(const Item& item, const InputError& error, LoadedBatch& batch) const {
    if (!request_.skip_bad) bad_input("{}; --skip-bad leaves out such inputs", error.what());
    batch.faults[item.key] = error.what();
  }

  /// After a kill, the next attempt must know that these outputs are its own, though they are not recorded as done.
  void announce(const LoadedBatch& batch) {
    for (const Item* item : batch.items) {
      make_folders(item->outputs.front().parent_path());
      journal_.add({item->key});
    }
    journal_.flush(/*sync=*/true);
  }

  const Request& request_;
  JournalWriter& journal_;
  nn::BufferChanges buffers_;
};

}  // namespace

RankOutcome predict_batches(const Request& request, std::span<const ItemBatch> batches, JournalWriter journal,
                            int loader_threads, const std::function<void(double)>& show, Log* log) {
  BatchRunner runner(request, journal);
  std::vector<LoadedBatch> loaded(batches.size());
  Loader loader(
      [&, next = int64_t{0}]() mutable {
        return next < std::ssize(batches) ? std::optional(Draws{{.index = next++}}) : std::nullopt;
      },
      [&](const Draws& draws) {
        loaded[draws[0].index] = runner.load(batches[draws[0].index]);
        return Batch();
      },
      loader_threads, request.predictor.takes_batches() ? loader_threads + 1 : loader_threads);

  RankOutcome outcome;
  size_t done = 0;
  const auto should_stop = [&](double of_batch) {
    show((static_cast<double>(done) + of_batch) / static_cast<double>(batches.size()));
    return caught_stop_signal().has_value();
  };
  const LongWorkListener listener(should_stop);
  const ops::KeepPackedWeights between_batches;
  try {
    for (; done < batches.size() && !should_stop(0); ++done) {
      loader.next();
      LoadedBatch batch = std::move(loaded[done]);
      for (std::string& line : runner.predict(batch, batches[done].number)) {
        if (log != nullptr) log->info("{}", line);
        if (log == nullptr) outcome.lines[batches[done].number].push_back(std::move(line));
      }
      outcome.faults.merge(batch.faults);
    }
  } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): the batch counts as left.
  }
  for (const ItemBatch& batch : batches.subspan(done)) outcome.items_left += std::ssize(batch.items);
  return outcome;
}

}  // namespace lockstep::predict
