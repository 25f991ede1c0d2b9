#include "lib/data/pack.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "data_hdf5/batch_plan.h"
#include "data_hdf5/container.h"
#include "data_hdf5/shard_reader.h"
#include "data_hdf5/writer.h"
#include "lib/core/clock.h"
#include "lib/core/hash.h"
#include "lib/core/parallel.h"
#include "lib/core/random.h"
#include "lib/core/text.h"
#include "lib/data/notice_log.h"
#include "lib/data/pack_folder.h"
#include "lib/data/readable_names.h"
#include "lib/device/cpu.h"
#include "lib/report/metrics_log.h"
#include "lib/report/progress.h"

namespace lockstep {
namespace {

constexpr Label kPacking{"packing"};

// A rank holds one shard in memory.
int64_t choose_shard_samples(const Items& items) {
  constexpr int64_t kShardBytes = 256 << 20;
  constexpr int64_t kMostSamples = 4096;  // So that small data too is spread over the ranks.
  const auto most = std::clamp<int64_t>(kShardBytes / std::max<int64_t>(items.typical_bytes(), 1), 1, kMostSamples);
  return divide_up(items.size(), divide_up(items.size(), most));  // Equal shards, so equal work.
}

struct WrittenSplit {
  Manifest manifest;
  Findings findings;
};

/// Packs one split. What goes into which shard depends on neither ranks nor threads.
class SplitPacker {
 public:
  SplitPacker(const Items& items, Path folder, int64_t shard_samples, World& world)
      : items_(items),
        folder_(std::move(folder)),
        shard_samples_(shard_samples > 0 ? shard_samples : choose_shard_samples(items)),
        shuffle_(items.size(), make_key(items.size())),
        world_(world) {}

  int64_t shards() const { return divide_up(items_.size(), shard_samples_); }

  /// Collective. Returns whether `packed` was made from exactly these items.
  bool made(const Manifest& packed) const {
    bool same = packed.samples() == items_.size();
    int64_t first = 0;
    for (int64_t shard = 0; same && shard < std::ssize(packed.shards); first += packed.shards[shard++].samples) {
      if (is_mine(shard)) same = stamp(first, packed.shards[shard].samples) == packed.shards[shard].source;
    }
    return std::ranges::count(gather_bytes(world_.comm, same ? "same" : "other", kPacking), "other") == 0;
  }

  /// Collective. Rank 0 shows its own progress as the total, which is close enough and needs no communication.
  WrittenSplit write_shards(const Review& review, Log& log) const {
    Progress progress(log, "packing " + folder_.filename().string(), items_.size());
    const int64_t my_shards = divide_up(shards() - world_.comm.rank(), world_.comm.size());
    Json written = Json::array();
    const Survey* survey = items_.survey();
    const at::Tensor totals = at::zeros({survey != nullptr ? survey->counts : 0}, at::kLong);
    for (int64_t shard = 0; shard < shards(); ++shard) {
      if (!is_mine(shard)) continue;
      const int64_t first = shard * shard_samples_;
      const int64_t count = std::min(shard_samples_, items_.size() - first);
      const auto show = [&](int64_t done) {
        progress.update((items_.size() * std::ssize(written) + items_.size() * done / count) / my_shards);
      };
      const Path path = folder_ / shard_name(shard);
      const uint64_t source = stamp(first, count);
      const std::optional<ShardInfo> kept = keep(path, source);
      std::vector<Record> records;
      if (!kept) records = convert(first, count, show);
      if (kept && (survey != nullptr || review.examine)) records = read_back(*kept);
      if (survey != nullptr) totals.add_(take_survey(records));
      const Findings findings = review.examine ? examine(records, first, review) : Findings();
      const ShardInfo info = kept ? *kept : write_shard(path, items_.description(), std::move(records), first, source);
      written.push_back(
          {{"number", shard}, {"kept", kept.has_value()}, {"info", info.to_json()}, {"findings", findings.to_json()}});
    }

    Manifest manifest{items_.description(), std::vector<ShardInfo>(shards())};
    Findings findings;
    int64_t kept = 0;
    for (const std::string& text : gather_bytes(world_.comm, to_text(written), kPacking)) {
      for (const Json& entry : parse_json_or_null(text)) {
        manifest.shards.at(entry["number"]) = ShardInfo::from_json(entry["info"]);
        findings.add(Findings::from_json(entry["findings"]));
        kept += entry["kept"] ? 1 : 0;
      }
    }
    if (kept > 0) log.info("{}: kept {} from the interrupted attempt", folder_.string(), format_count(kept, "shard"));
    if (survey != nullptr) {
      world_.comm.all_reduce(totals, kPacking).wait();
      manifest.description.attributes.update(
          survey->conclude({totals.const_data_ptr<int64_t>(), static_cast<size_t>(totals.numel())}));
    }
    return {std::move(manifest), std::move(findings)};
  }

 private:
  bool is_mine(int64_t shard) const { return shard % world_.comm.size() == world_.comm.rank(); }
  int64_t item_at(int64_t index) const { return items_.keeps_order() ? index : shuffle_(index); }

  uint64_t stamp(int64_t first, int64_t count) const {
    std::vector<uint64_t> stamps(count);
    for_each_index(count, world_.cores(), [&](int64_t i) { stamps[i] = items_.stamp(item_at(first + i)); });
    return hash_bytes(bytes_of(stamps), hash_text(to_text(items_.description().to_json()), first));
  }

  std::optional<ShardInfo> keep(const Path& path, uint64_t source) const {
    if (!exists(path)) return std::nullopt;
    try {
      const ShardInfo info = describe_container(path, items_.description().fields);
      return info.source == source ? std::optional(info) : std::nullopt;
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  std::vector<Record> convert(int64_t first, int64_t count, const std::function<void(int64_t)>& show) const {
    std::vector<Record> records(count);
    for_each_index(count, world_.cores(), [&, main_thread = std::this_thread::get_id()](int64_t i) {
      compute_serially_on_this_thread();
      records[i] = items_.convert(item_at(first + i));
      if (std::this_thread::get_id() == main_thread) show(i + 1);
    });
    return records;
  }

  std::vector<Record> read_back(const ShardInfo& shard) const {
    const ShardReader reader(folder_, {items_.description(), {shard}});
    std::vector<Record> records(shard.samples);
    for_each_index(shard.samples, world_.cores(), [&](int64_t i) {
      for (const Field& field : items_.description().fields) records[i].push_back(reader.open(i)->read(field.name));
    });
    return records;
  }

  at::Tensor take_survey(const std::vector<Record>& records) const {
    const Survey& survey = *items_.survey();
    const at::Tensor counts = at::zeros({std::ssize(records), survey.counts}, at::kLong);
    for_each_index(std::ssize(records), world_.cores(), [&](int64_t i) {
      survey.count(records[i], {counts.data_ptr<int64_t>() + i * survey.counts, static_cast<size_t>(survey.counts)});
    });
    return counts.sum(0);
  }

  Findings examine(const std::vector<Record>& records, int64_t first, const Review& review) const {
    std::vector<Findings> of_records(records.size());
    const std::string split = folder_.filename();
    for_each_index(std::ssize(records), world_.cores(), [&](int64_t i) {
      of_records[i] = review.examine(items_.description(), records[i],
                                     fmt::format("item {} of the split {}", item_at(first + i), split));
    });
    Findings all;
    for (const Findings& each : of_records) all.add(each);
    return all;
  }

  const Items& items_;
  Path folder_;
  int64_t shard_samples_;
  Permutation shuffle_;
  World& world_;
};

void check_ranks_agree(const Splits& splits, Communicator& comm) {
  std::string found;
  for (const auto& [name, items] : splits) found += fmt::format(" {} in {}", format_count(items->size(), "item"), name);
  const std::vector<std::string> by_rank = gather_bytes(comm, found, kPacking);
  for (size_t rank = 1; rank < by_rank.size(); ++rank) {
    if (by_rank[rank] != by_rank[0]) {
      bad_input(
          "the ranks see different files: rank 0 finds{}, and rank {}{}; put SOURCE on a file system that all ranks "
          "share",
          by_rank[0], rank, by_rank[rank]);
    }
  }
}

void report(Log& log, const Path& folder, const Manifest& manifest, std::string_view note) {
  log.info("{}: {}{} in {}, {}, content hash {}", folder.string(), note, format_count(manifest.samples(), "sample"),
           format_count(std::ssize(manifest.shards), "shard"), format_bytes(manifest.bytes()), manifest.content_hash());
}

/// Logs what a split holds. `given` is its description before the survey added to it.
void summarise(const PackedSplit& split, const Description& given, const Review& review, Log& log) {
  Json statistics = split.description.attributes;
  for (const auto& each : given.attributes.items()) statistics.erase(each.key());
  for (const std::string& line : format_details(statistics, split.description.attributes)) log.info("  {}", line);
  for (const auto& [key, value] : statistics.items()) {
    if (value.is_number_integer()) log.info("  {}: {}", key, format_count(value.get<int64_t>()));
    if (value.is_number_float()) log.info("  {}: {:.4g}", key, value.get<double>());
  }
  if (split.findings.least <= split.findings.most)
    log.info("  values: {:.6g} to {:.6g}", split.findings.least, split.findings.most);
  if (review.judge) review.judge(split, log);
}

Json legend_for(const Description& description, const Path& names) {
  Json legend = description.legend;
  if (!names.empty()) legend["names"] = parse_json_or_null(to_text(read_readable_names(names, description.attributes)));
  return legend;
}

/// Collective. True if the folder already holds this split, whole; an InputError if it holds another. The split takes
/// over what is new in `legend`.
bool is_packed(const SplitPacker& packer, const Path& folder, const Json& legend, World& world, Log& log) {
  const Path path = folder / kManifestName;
  const std::string text =
      broadcast_bytes(world.comm, world.comm.is_root() && exists(path) ? read_file(path) + " " : "", kPacking);
  if (text.empty()) return false;
  const ShardReader packed(folder, Manifest::parse(text, path.string()));
  if (!packer.made(packed.manifest())) {
    bad_input(
        "{} already holds data, packed from other files or from an earlier version of these files; remove it or choose "
        "another -o",
        folder.string());
  }
  for (size_t shard = world.comm.rank(); shard < packed.manifest().shards.size(); shard += world.comm.size()) {
    packed.check_size(shard);
  }
  Manifest updated = packed.manifest();
  if (!legend.is_null()) updated.description.legend.update(legend);
  if (world.comm.is_root() && updated.description.legend != packed.description().legend && legend.contains("names"))
    write_atomically(path, updated.to_text());
  report(log, folder, packed.manifest(), "already packed: ");
  return true;
}

}  // namespace

std::vector<Json> survey_items(int64_t count, int64_t bytes, const std::function<Json(int64_t)>& measure, World& world,
                               Log& log) {
  const Span mine = share_of(count, world.comm.rank(), world.comm.size());
  Progress progress(log, "surveying", count);
  std::vector<Json> results(mine.size());
  constexpr int64_t kMostBytes = int64_t{2} << 30;
  const auto threads =
      static_cast<int>(std::clamp<int64_t>(kMostBytes / std::max<int64_t>(bytes, 1), 1, world.cores()));
  for_each_index(mine.size(), threads, [&, main_thread = std::this_thread::get_id()](int64_t i) {
    compute_serially_on_this_thread();
    results[i] = measure(mine.begin + i);
    if (std::this_thread::get_id() == main_thread) progress.update(count * (i + 1) / mine.size());
  });
  std::vector<Json> all;
  for (const std::string& text : gather_bytes(world.comm, to_text(results), kPacking)) {
    for (Json& result : parse_json_or_null(text)) all.push_back(std::move(result));
  }
  if (std::ssize(all) != count)
    bad_input("the ranks see different files: rank {} finds {}; put SOURCE on a file system that all ranks share",
              world.comm.rank(), format_count(count, "item"));
  return all;
}

void pack(const Splits& splits, const PackRequest& request, World& world, Log& log) {
  const Stopwatch stopwatch;
  check_ranks_agree(splits, world.comm);
  std::map<std::string, SplitPacker> to_pack;
  std::map<std::string, Json> legends;
  for (const auto& [name, items] : splits) {
    const SplitPacker packer(*items, request.output / name, request.shard_samples, world);
    legends[name] = legend_for(items->description(), request.names);
    if (!is_packed(packer, request.output / name, legends[name], world, log)) to_pack.emplace(name, packer);
  }
  if (to_pack.empty()) return log_notices_of_all_ranks(world.comm, log);

  // All splits are checked before one is touched, and all are marked unfinished before one is written.
  std::map<std::string, PackFolder> folders;
  if (world.comm.is_root()) {
    for (const auto& [name, packer] : to_pack) PackFolder::check_free(request.output / name, request.source);
    for (const auto& [name, packer] : to_pack) folders.try_emplace(name, request.output / name, request.source);
  }
  barrier(world.comm, kPacking);

  std::map<std::string, WrittenSplit> written;
  for (const auto& [name, packer] : to_pack) written[name] = packer.write_shards(request.review, log);
  for (auto& [name, folder] : folders) {
    auto& [manifest, findings] = written[name];
    manifest.description.legend = legends[name];
    folder.commit(manifest);
    report(log, request.output / name, manifest, "");
    summarise({name, manifest.description, manifest.samples(), findings}, splits.at(name)->description(),
              request.review, log);
  }
  log_notices_of_all_ranks(world.comm, log);
  log.info("packed in {}", format_duration(stopwatch.seconds()));
}

}  // namespace lockstep
