#include <fcntl.h>
#include <unistd.h>

#include "lib/bench/all_ranks.h"
#include "lib/bench/doctor/probes.h"
#include "lib/bench/doctor/verdict.h"
#include "lib/core/clock.h"
#include "lib/core/hash.h"
#include "lib/core/process.h"
#include "lib/core/random.h"
#include "lib/device/arena.h"

namespace lockstep::doctor {
namespace {

constexpr double kSeconds = 2;

/// O_DIRECT needs an aligned buffer. On scattered small pages, it splits a read into many requests, which can make a
/// disk seem six times slower, so the buffer lies on the arena's huge pages.
struct Block {
  static constexpr size_t kBytes = 4 << 20;
  Arena arena;
  std::span<uint8_t> bytes{static_cast<uint8_t*>(arena.allocate(kBytes)), kBytes};
};

double read_rate(std::span<const Path> files, Block& block) {
  const Stopwatch stopwatch;
  size_t bytes = 0;
  for (size_t i = 0; i < files.size() && stopwatch.seconds() < kSeconds; ++i) {
    File file(files[i], File::Mode::read);
    if (::fcntl(file.descriptor(), F_SETFL, O_DIRECT) != 0)
      ::posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_DONTNEED);
    for (size_t count = block.bytes.size(); count == block.bytes.size() && stopwatch.seconds() < kSeconds;
         bytes += count)
      count = file.read_some(block.bytes);
  }
  return static_cast<double>(bytes) / stopwatch.seconds();
}

double write_rate(File& file, const Block& block) {
  constexpr int kMostBlocks = 32;
  const Stopwatch stopwatch;
  double bytes = 0;
  for (int i = 0; i < kMostBlocks && stopwatch.seconds() < kSeconds; ++i, bytes += Block::kBytes) {
    file.write(block.bytes);
    if (i % 4 == 3) file.sync();
  }
  file.sync();
  return bytes / stopwatch.seconds();
}

/// A fast disk needs so little time for one file that its rate would be chance, so it gets several in turn.
Json rates_of_own_file(const Path& folder, Block& block) {
  constexpr double kLeastSeconds = 1.5;
  Random random(1);  // Random data, so that the file system cannot compress it.
  std::ranges::generate(block.bytes, [&] { return random.below(256); });
  const uint64_t hash = hash_bytes(block.bytes);
  std::vector<double> written, read;
  bool is_right = true;
  for (const Stopwatch stopwatch; is_right && stopwatch.seconds() < kLeastSeconds;) {
    AtomicFile never_committed(folder / ("doctor-" + host_name()));
    written.push_back(write_rate(never_committed.file(), block));
    std::ranges::fill(block.bytes, 0);
    read.push_back(read_rate({&never_committed.file().path(), 1}, block));
    is_right = hash_bytes(block.bytes) == hash;
  }
  return {{"read_bytes_per_second", median(read)}, {"write_bytes_per_second", median(written)}, {"is_right", is_right}};
}

}  // namespace

Json probe_storage(const std::vector<Path>& files, const Path& folder, World& world) {
  Json mine;
  barrier(world.comm, kBench);
  if (world.topology.local_rank(world.comm.rank()) == 0) {
    const auto block = std::make_unique<Block>();
    std::vector<Path> in_turn = files;  // Each host starts at a different file, to avoid the server's cache.
    const int64_t first = std::ssize(files) * world.comm.rank() / world.comm.size();
    std::ranges::rotate(in_turn, in_turn.begin() + first);
    mine =
        files.empty() ? rates_of_own_file(folder, *block) : Json{{"read_bytes_per_second", read_rate(in_turn, *block)}};
    mine["rank"] = world.comm.rank();
  }
  std::vector<Json> by_host = gather_json(world.comm, mine, kBench);
  std::erase_if(by_host, [](const Json& rates) { return rates.is_null(); });
  return by_host;
}

}  // namespace lockstep::doctor
