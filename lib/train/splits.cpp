#include "lib/train/splits.h"

#include <algorithm>

#include "data_hdf5/folds.h"
#include "data_hdf5/shard_reader.h"
#include "lib/core/pulse.h"
#include "lib/data/pack_cache.h"
#include "lib/data/shared_manifest.h"
#include "lib/data/staging.h"
#include "lib/train/held_out.h"

namespace lockstep {
namespace {

constexpr Label kOpening{"opening the data"};

std::unique_ptr<Reader> open_packed(const RunSettings& settings, const std::string& split, Communicator& comm) {
  const auto staged = settings.data.staged.find(split);
  const Path folder = staged != settings.data.staged.end() ? Path(staged->second) : Path(settings.data.path) / split;
  const std::string text = with_context("data.path", [&] {
    return staged != settings.data.staged.end() ? read_manifest_together(folder.parent_path(), folder.filename(), comm)
                                                : read_manifest_together(settings.data.path, split, comm);
  });
  auto reader = std::make_unique<ShardReader>(folder, Manifest::parse(text, (folder / kManifestName).string()));
  if (reader->description().family != settings.family_name) {
    bad_input("{} holds {} data, but the family is {}", folder.string(), reader->description().family,
              settings.family_name);
  }
  for (size_t shard = comm.rank(); shard < reader->manifest().shards.size(); shard += comm.size())
    reader->check_size(shard);
  require_agreement(comm, {{fmt::format("the content hash of the split '{}'", split), reader->content_hash()}},
                    "data.path must hold the same data on every host");
  return reader;
}

bool holds_out_samples(const DataSettings& data) { return data.fold || data.held_out.share > 0; }

std::unique_ptr<Reader> open_whole(const RunSettings& settings, const std::string& split, Communicator& comm) {
  if (settings.data.path != DataSettings::kSynthetic)
    return settings.family->samples_of(open_packed(settings, split, comm));
  if (split != "train" && split != "val") bad_input("synthetic data has no split '{}', only: train, val", split);
  return settings.family->samples_of(read_unpacked(settings.family->generate(split), "synthetic " + split));
}

/// Returns an empty name if there is no validation split.
std::string validation_split_name(const RunSettings& settings, Communicator& comm) {
  if (!settings.data.val_split.empty()) return settings.data.val_split;
  const bool present = holds_out_samples(settings.data) || settings.data.path == DataSettings::kSynthetic ||
                       (comm.is_root() && std::ranges::count(list_splits(settings.data.path), "val") != 0);
  return broadcast_bytes(comm, present ? "val" : "", kOpening);
}

}  // namespace

void pack_sources(RunSettings& settings, Wanted wanted, World& world, Log& log) {
  DataSettings& data = settings.data;
  if (data.source.kind.empty() || !data.path.empty()) return;
  const std::vector<Importer>& importers = settings.entry().importers;
  const auto importer = std::ranges::find(importers, data.source.kind, &Importer::kind);
  if (importer == importers.end())
    bad_input("data.source.kind is '{}', which {} does not pack; see trainer pack --help", data.source.kind,
              settings.family_name);

  std::optional<Description> training;
  const auto packed = [&](const std::string& key, const Path& source, const std::string& root) {
    if (source.empty()) bad_input("data.source.{} is not set", key);
    if (exists(source / kManifestName)) return canonical(source);
    CacheRequest request{*importer, source, {}, training, data.source.cache};
    if (!root.empty()) request.options["root"] = root;
    return weakly_canonical(
        absolute(with_context("data.source." + key, [&] { return pack_once(request, world, log); })));
  };
  if (wanted != Wanted::validation) {
    const Path split = packed("train", data.source.train, data.source.train_root);
    data.path = split.parent_path();
    data.train_split = split.filename();
    training = open_packed(settings, data.train_split, world.comm)->description();
  }
  if (wanted == Wanted::training || (wanted == Wanted::both && data.source.val.empty())) return;
  const Path split = packed("val", data.source.val, data.source.val_root);
  data.val_split = split;  // An absolute path is not looked for under data.path.
  if (data.path.empty()) data.path = split.parent_path();
}

void stage_data(RunSettings& settings, Wanted wanted, World& world, Log& log) {
  DataSettings& data = settings.data;
  if (data.stage_to.empty() || data.path.empty() || data.path == DataSettings::kSynthetic) return;
  pulse::enter({"staging the data"}, pulse::Pace::slow);
  const auto stage = [&](const std::string& split) {
    open_packed(settings, split, world.comm);
    if (!data.staged.contains(split))
      data.staged[split] = stage_split(Path(data.path) / split, data.stage_to, data.stage_hosts, world, log);
  };
  if (wanted != Wanted::validation || holds_out_samples(data)) stage(data.train_split);
  const std::string split = validation_split_name(settings, world.comm);
  if (wanted != Wanted::training && !split.empty() && !(holds_out_samples(data) && split == "val")) stage(split);
}

std::unique_ptr<Reader> open_split(const RunSettings& settings, const std::string& split, Communicator& comm) {
  const DataSettings& data = settings.data;
  if (data.path.empty()) bad_input("data.path is not set; name a packed data set, or 'synthetic'");
  if (!holds_out_samples(data) || (split != data.train_split && split != "val"))
    return open_whole(settings, split, comm);
  const int64_t fold = data.fold.value_or(0);
  if (data.held_out.folds || !data.fold) {
    return select_part(open_whole(settings, data.train_split, comm), data.held_out, fold,
                       split == "val" ? Part::held_out : Part::training, comm);
  }
  if (data.path == DataSettings::kSynthetic) return open_whole(settings, split, comm);
  return select_fold(open_packed(settings, data.train_split, comm), split == "val" ? kValFolds : kTrainFolds, fold);
}

std::unique_ptr<Reader> open_validation_split(const RunSettings& settings, Communicator& comm) {
  const std::string name = validation_split_name(settings, comm);
  return name.empty() ? nullptr : open_split(settings, name, comm);
}

}  // namespace lockstep
