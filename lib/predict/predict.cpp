#include "lib/predict/predict.h"

#include <fmt/ranges.h>

#include "lib/core/hash.h"
#include "lib/core/signals.h"
#include "lib/core/text.h"
#include "lib/data/notice_log.h"
#include "lib/family/model_state.h"
#include "lib/predict/fields.h"
#include "lib/predict/rank_work.h"
#include "lib/report/progress.h"
#include "lib/train/checkpoint/checkpoint.h"
#include "lib/train/threads.h"

namespace lockstep::predict {
namespace {

constexpr Label kPredicting{"predicting"};

class FileByFile : public Predictor {
 public:
  explicit FileByFile(std::span<const std::unique_ptr<FamilyModel>> models) : models_(models) {}

  PredictionFiles files(const Path& input) const override { return models_[0]->prediction_files(input); }
  std::vector<std::string> predict(std::span<const PredictionSample> samples) const override {
    return {models_[0]->predict(models_, samples[0].inputs, samples[0].outputs)};
  }

 private:
  std::span<const std::unique_ptr<FamilyModel>> models_;
};

/// A hash of what decides the results. It leaves out what may well change when a job is submitted again, such as a
/// smaller batch after memory has run out.
std::string identity_of(const Request& request) {
  Json facts = {request.settings.train.precision, request.predictor.identity(), request.before_case != nullptr};
  for (FamilyModel* model : request.models) facts.push_back(weights_hash(model_state(model->module())));
  const std::set<std::string> irrelevant{"data.path", "data.workers", "data.stage_to", "validate.batch",
                                         "validate.memory_gib"};
  for (const Setting& setting : request.settings.schema().settings()) {
    if (!setting.key().starts_with("train.") && !irrelevant.contains(setting.key())) facts.push_back(setting.value());
  }
  return to_hex(hash_json(facts));
}

/// The attempt's number, and then each batch that has an unfinished item, as its number and its items.
std::string describe_work(const OutputFolder& folder, std::span<const Item> items, size_t batch_size) {
  std::string work = join_fields({std::to_string(folder.attempt())});
  for (size_t first = 0; first < items.size(); first += batch_size) {
    const size_t end = std::min(first + batch_size, items.size());
    bool is_done = true;
    for (size_t i = first; i < end; ++i) is_done = is_done && folder.is_done(i);
    if (is_done) continue;
    std::string batch = join_fields({std::to_string(first / batch_size)});
    for (size_t i = first; i < end; ++i) append_field(batch, items[i].to_bytes());
    append_field(work, batch);
  }
  return work;
}

/// Neighbouring files tend to be alike in size, so the ranks take turns.
std::vector<ItemBatch> own_batches(std::span<const std::string_view> all, const Communicator& comm) {
  std::vector<ItemBatch> batches;
  for (size_t i = comm.rank(); i < all.size(); i += comm.size()) {
    const std::vector<std::string_view> fields = fields_in(all[i]);
    ItemBatch& batch = batches.emplace_back(ItemBatch{parse_integer(fields[0]).value()});
    std::ranges::transform(std::span(fields).subspan(1), std::back_inserter(batch.items), Item::from_bytes);
  }
  return batches;
}

RankOutcome gather_outcomes(const RankOutcome& mine, Communicator& comm) {
  std::string lines;
  std::string faults;
  for (const auto& [batch, texts] : mine.lines) lines += join_fields({std::to_string(batch), join_fields(texts)});
  for (const auto& [key, fault] : mine.faults) faults += join_fields({key, fault});
  RankOutcome all;
  for (const std::string& bytes :
       gather_bytes(comm, join_fields({lines, faults, std::to_string(mine.items_left)}), kPredicting)) {
    const std::vector<std::string_view> parts = fields_in(bytes);
    const std::vector<std::string_view> of_lines = fields_in(parts[0]);
    const std::vector<std::string_view> of_faults = fields_in(parts[1]);
    for (size_t i = 0; comm.is_root() && i < of_lines.size(); i += 2) {
      const std::vector<std::string_view> texts = fields_in(of_lines[i + 1]);
      all.lines[parse_integer(of_lines[i]).value()].assign(texts.begin(), texts.end());
    }
    for (size_t i = 0; i < of_faults.size(); i += 2) all.faults.emplace(of_faults[i], of_faults[i + 1]);
    all.items_left += parse_integer(parts[2]).value();
  }
  return all;
}

void list_skipped(const std::vector<std::string>& faults, const Destination& destination, Log& log) {
  constexpr size_t kMostShown = 20;
  std::string text;
  for (const std::string& fault : faults) text += printable(fault) + "\n";
  const Path list = destination.replace_list_of_skipped(text);
  if (faults.empty()) return;
  log.warn("left out {}, which {} lists:", format_count(std::ssize(faults), "bad input"), list.string());
  for (const std::string& fault : std::span(faults).first(std::min(kMostShown, faults.size()))) log.info("  {}", fault);
}

Listing list_work(const Request& request, const Destination& destination, Log& log) {
  const std::set<std::string> of_files{".csv",     ".tsv", ".json", ".h5",  ".hdf5",
                                       ".parquet", ".gz",  ".nii",  ".png", ".tif"};
  if (!destination.is_table && !exists(request.output) &&
      of_files.contains(to_lower(request.output.extension().string())))
    log.warn("-o {} becomes a folder, because a {} model writes no table with that ending", request.output.string(),
             request.settings.family_name);
  Listing listing = list_items(request.inputs, destination.is_table ? std::nullopt : std::optional(request.output),
                               request.predictor, request.settings.family_name, request.skip_bad, log);
  destination.drop_own_results(listing.items);
  return listing;
}

/// The part of the command that only rank 0 does.
class Coordinator {
 public:
  Coordinator(const Request& request, const Destination& destination, Log& log)
      : request_(request),
        destination_(destination),
        log_(log),
        listing_(list_work(request, destination, log)),
        folder_(destination, listing_.items, identity_of(request), request.force) {
    if (request.review) request.review(listing_.items);
    log_notices(log);
    for (size_t i = 0; i < listing_.items.size(); ++i) done_before_ += folder_.is_done(i) ? 1 : 0;
    if (done_before_ > 0)
      log.info("{} of {} are already done", format_count(done_before_), format_count(items(), "prediction"));
  }

  int64_t items() const { return std::ssize(listing_.items); }
  int64_t done_before() const { return done_before_; }

  std::string work() const {
    const int64_t batch_size = request_.predictor.takes_batches() && !request_.before_case
                                   ? request_.settings.validation_batch(request_.models[0]->score_layout())
                                   : 1;
    return describe_work(folder_, listing_.items, batch_size);
  }

  void finish(const RankOutcome& outcome) {
    std::set<std::string> skipped;
    std::vector<std::string> faults = listing_.faults;
    for (const Item& item : listing_.items) {
      if (!outcome.faults.contains(item.key)) continue;
      skipped.insert(item.key);
      faults.push_back(outcome.faults.at(item.key));
    }
    if (std::ssize(skipped) == items()) bad_input("none of the inputs can be predicted: {}", faults.at(0));
    folder_.finish(request_.predictor, skipped);
    list_skipped(faults, destination_, log_);
    log_.info("wrote {} to {}", format_count(items() - std::ssize(skipped), "prediction"), request_.output.string());
  }

 private:
  const Request& request_;
  const Destination& destination_;
  Log& log_;
  Listing listing_;
  OutputFolder folder_;
  int64_t done_before_ = 0;
};

}  // namespace

ExitStatus run(const Request& request, World& world, Log& log) {
  Communicator& comm = world.comm;
  const bool is_table =
      !is_directory(request.output) && request.predictor.choose_table(to_lower(request.output.extension().string()));
  const Destination destination(request.output, is_table, request.inputs);
  if (!is_table && exists(request.output) && !is_directory(request.output))
    bad_input("-o {} is a file, not a folder", request.output.string());
  std::optional<Coordinator> root;
  if (comm.is_root()) root.emplace(request, destination, log);
  const std::string work = broadcast_bytes(comm, root ? root->work() : "", kPredicting);
  const std::vector<std::string_view> fields = fields_in(work);

  catch_stop_signals();
  RankOutcome outcome;
  {
    // Rank 0 takes its own progress for that of all ranks.
    const int64_t before = root ? root->done_before() : 0;
    const int64_t total = root ? root->items() : 0;
    Progress progress(log, "predicting", total, before);
    const int threads = std::min(loader_threads(request.settings, world),
                                 request.models[0]->score_layout().has_large_samples ? 1 : INT_MAX);
    outcome = predict_batches(
        request, own_batches(std::span(fields).subspan(1), comm),
        JournalWriter(destination.work, parse_integer(fields[0]).value(), comm.rank()), threads,
        [&](double done) {
          progress.update_partly(static_cast<double>(before) + done * static_cast<double>(total - before));
        },
        comm.size() == 1 ? &log : nullptr);
  }
  outcome = gather_outcomes(outcome, comm);
  for (const auto& [batch, lines] : outcome.lines) {
    for (const std::string& line : lines) log.info("{}", line);
  }
  log_notices_of_all_ranks(comm, log);
  if (outcome.items_left > 0) {
    log.info("paused by a signal with {} left; run the same command again to continue",
             format_count(outcome.items_left, "prediction"));
    return ExitStatus::paused;
  }
  if (root) root->finish(outcome);
  return ExitStatus::finished;
}

std::unique_ptr<Predictor> predictor_for(std::span<const std::unique_ptr<FamilyModel>> models) {
  if (!models[0]->make_predictor()) return std::make_unique<FileByFile>(models);
  std::vector<FamilyModel*> all(models.size());
  std::ranges::transform(models, all.begin(), [](const auto& model) { return model.get(); });
  models[0]->set_ensemble(all);
  return models[0]->make_predictor();  // Only now can it refuse an ensemble.
}

}  // namespace lockstep::predict
