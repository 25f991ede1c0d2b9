#include "lib/data/staging.h"

#include <unistd.h>

#include <thread>

#include "data_hdf5/shard_reader.h"
#include "lib/core/hash.h"
#include "lib/core/parallel.h"
#include "lib/core/pulse.h"
#include "lib/core/text.h"
#include "lib/data/shared_manifest.h"

namespace lockstep {
namespace {

void copy_shard(const Path& from, const Path& to) {
  File source(from, File::Mode::read);
  AtomicFile copy(to);
  std::vector<uint8_t> block(size_t{8} << 20);
  while (const size_t count = source.read_some(block)) {
    copy.file().write(std::span(block).first(count));
    pulse::beat();
  }
  copy.commit();
}

bool is_whole(const ShardReader& reader, size_t shard) {
  pulse::beat();
  try {
    reader.verify(shard);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

/// Returns the bytes copied, or nothing if there is no room.
std::optional<int64_t> fill(const Path& source, const Path& copy, const std::string& manifest_text, int threads) try {
  const Manifest manifest = Manifest::parse(manifest_text, (source / kManifestName).string());
  make_folders(copy);
  File turn(copy.parent_path() / ".lock", File::Mode::update);  // Jobs may share a host.
  for (; !turn.try_lock(); pulse::beat()) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  remove_temporaries(copy);

  std::vector<char> is_missing(manifest.shards.size());
  std::atomic<int64_t> bytes = 0;
  for_each_index(std::ssize(is_missing), threads,
                 [&, found = std::make_shared<ShardReader>(copy, manifest)](int64_t shard) {
                   is_missing[shard] = is_whole(*found, shard) ? 0 : 1;
                   bytes += is_missing[shard] * manifest.shards[shard].bytes;
                 });
  if (static_cast<uintmax_t>(bytes) > space(copy).available) return std::nullopt;

  const ShardReader copied(copy, manifest);
  for_each_index(std::ssize(is_missing), threads, [&](int64_t shard) {
    if (is_missing[shard] == 0) return;
    const std::string& name = manifest.shards[shard].file;
    copy_shard(source / name, copy / name);
    if (is_whole(copied, shard)) return;
    ShardReader(source, manifest).verify(shard);
    fail("{} does not read back as it was written, so that disk is faulty; choose another data.stage_to",
         (copy / name).string());
  });
  write_atomically(copy / kManifestName, manifest_text);
  return bytes;
} catch (const OutOfDiskSpace&) {
  return std::nullopt;
}

}  // namespace

Path stage_split(const Path& folder, const Path& disk, World& world, Log& log) {
  return stage_split(folder, disk, world.topology.hosts(), world, log);
}

Path stage_split(const Path& folder, const Path& disk, int64_t hosts_at_once, World& world, Log& log) {
  const Stopwatch stopwatch;
  const std::string manifest = read_manifest_together(folder.parent_path(), folder.filename(), world.comm);
  const Path copy = disk / fmt::format("lockstep-{}-{}", getuid(), to_hex(hash_text(manifest))) / folder.filename();
  const int rank = world.comm.rank();
  Json mine = 0;
  const std::vector<int> copiers = world.topology.first_ranks();
  for (int64_t turn = 0; turn < std::ssize(copiers); ++turn) {
    if (turn > 0 && turn % hosts_at_once == 0) barrier(world.comm, {"staging the data"});
    if (copiers[turn] != rank) continue;
    const auto bytes =
        with_context("data.stage_to", [&] { return fill(folder, copy, manifest, std::max(2, world.cores())); });
    mine = bytes ? Json(*bytes) : Json();
  }

  int64_t copied = 0;
  bool has_room = true;
  for (int peer = 0; const Json& bytes : gather_json(world.comm, mine, {"staging the data"})) {
    const std::string& host = world.topology.placement(peer++).host;
    if (bytes.is_null()) {
      log.warn("{} on {} has no room for {}, so that host reads the data in place, without a local copy", disk.string(),
               host, folder.string());
      if (host == world.topology.placement(rank).host) has_room = false;
    } else {
      copied += bytes.get<int64_t>();
    }
  }
  log.info("staged {} in {}: {} copied to {}, and verified, in {}", folder.string(), copy.string(),
           format_bytes(copied), format_count(world.topology.hosts(), "host"), format_duration(stopwatch.seconds()));
  return has_room ? copy : folder;
}

}  // namespace lockstep
