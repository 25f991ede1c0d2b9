#include "lib/data/pack_cache.h"

#include "data_hdf5/batch_plan.h"
#include "data_hdf5/format.h"
#include "lib/core/folder_lock.h"
#include "lib/core/hash.h"
#include "lib/core/parallel.h"
#include "lib/core/random.h"
#include "lib/core/text.h"
#include "lib/data/pack.h"

namespace lockstep {
namespace {

constexpr Label kPacking{"packing"};
constexpr const char* kSplit = "all";

/// Collective. The stamps are summed, so that the result does not depend on which rank computed which.
uint64_t stamp_all(const Items& items, World& world) {
  const Span mine = share_of(items.size(), world.comm.rank(), world.comm.size());
  std::atomic<uint64_t> sum = 0;
  for_each_index(mine.size(), world.cores(),
                 [&](int64_t i) { sum += make_key(mine.begin + i, items.stamp(mine.begin + i)); });
  uint64_t total = hash_json(items.description().to_json());
  for (const std::string& part : gather_bytes(world.comm, to_hex(sum), kPacking)) total += from_hex(part);
  return total;
}

/// Returns null, after a second or more, if another job holds the lock.
std::unique_ptr<FolderLock> try_to_lock(const Path& folder) try {
  auto lock = std::make_unique<FolderLock>(folder / ".lock");
  return lock->sign_and_win() ? std::move(lock) : nullptr;
} catch (const FolderLock::InUse&) {
  return nullptr;
}

}  // namespace

Path pack_once(const CacheRequest& request, World& world, Log& log) {
  if (!exists(request.source))
    bad_input("{} does not exist; expected {}", request.source.string(), request.importer.summary);
  Splits splits;
  splits[kSplit] =
      join_splits(request.importer.list({request.source, request.options, request.packed_train, log,
                                         /*as_one_split=*/true, [&](int64_t count, int64_t bytes, const auto& measure) {
                                           return survey_items(count, bytes, measure, world, log);
                                         }}));
  const std::string name = fmt::format("{}-{}", request.importer.kind, to_hex(stamp_all(*splits[kSplit], world)));
  const Path data = request.cache / name;

  std::unique_ptr<FolderLock> turn;
  const auto is_there = [&] { return exists(data / kSplit / kManifestName); };
  if (world.comm.is_root() && !is_there()) {
    make_folders(data);
    turn = try_to_lock(data);
    if (!turn) log.info("waiting for another job that is packing {}", request.source.string());
    while (!turn && !is_there()) turn = try_to_lock(data);
  }
  if (broadcast_bytes(world.comm, world.comm.is_root() && is_there() ? "there" : "", kPacking).empty()) {
    log.info("packing {} into {}, once for all runs", request.source.string(), data.string());
    pack(splits, {.output = data, .source = name, .review = request.importer.review}, world, log);
    barrier(world.comm, kPacking);
  }
  return data / kSplit;
}

}  // namespace lockstep
