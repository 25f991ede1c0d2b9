#include "lib/comm/topology.h"
#include "lib/core/random.h"
#include "lib/device/arena.h"
#include "test/unit/support.h"

namespace lockstep::test {
namespace {

/// On a host of 8 cores, where CPU n + 8 is the second thread of core n.
Placement on(const std::string& host, const std::vector<int>& cpus, double quota = 0) {
  Placement placement{host, cpus, cpus, 16, quota};
  for (int& core : placement.cores) core %= 8;
  return Placement::parse(placement.serialize());
}

TEST_CASE("threads follow the mask, its sharers, SMT and the quota") {
  const std::vector<int> all{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const Topology two_hosts({on("a", all), on("b", {0, 1, 2, 8, 9, 10}), on("a", all), on("b", {3, 4})});
  CHECK(two_hosts.hosts() == 2);
  CHECK(two_hosts.local_rank(2) == 1);
  CHECK(two_hosts.cores_for(0) == 4);
  CHECK(two_hosts.cores_for(1) == 3);
  CHECK(two_hosts.cores_for(3) == 2);
  CHECK(two_hosts.warnings().empty());
  CHECK(Topology({on("a", all, 2.5)}).cores_for(0) == 2);
  CHECK(format_cpus({0, 1, 2, 5, 8, 9}) == "0-2,5,8-9");
}

TEST_CASE("a wasteful or crowded binding gets a warning") {
  CHECK(Topology({on("a", {0, 8}), on("a", {1, 9})}).warnings().at(0).find("--bind-to none") != std::string::npos);
  const Topology crowded({on("a", {0}), on("a", {0})});
  CHECK(crowded.cores_for(1) == 1);
  CHECK(crowded.warnings().at(0).find("0.50 of a core") != std::string::npos);
}

TEST_CASE("the arena's blocks never overlap, and merge again when freed") {
  Arena arena;
  void* const first = arena.allocate(1);
  arena.release(first);
  Random random(3);
  std::map<char*, size_t> live;
  for (int i = 0; i < 5000; ++i) {
    if (!live.empty() && random.chance(0.49)) {
      arena.release(live.extract(std::next(live.begin(), random.below(std::ssize(live)))).key());
      continue;
    }
    const size_t bytes = 1 + random.below(100000);
    const auto [block, added] = live.emplace(static_cast<char*>(arena.allocate(bytes)), bytes);
    REQUIRE(added);
    CHECK(reinterpret_cast<uintptr_t>(block->first) % Arena::kAlignment == 0);
    if (block != live.begin())
      CHECK(std::prev(block)->first + std::prev(block)->second <= static_cast<void*>(block->first));
    if (std::next(block) != live.end()) CHECK(block->first + bytes <= static_cast<void*>(std::next(block)->first));
  }
  for (const auto& [block, bytes] : live) arena.release(block);
  CHECK(arena.allocate(200 << 20) == first);
}

}  // namespace
}  // namespace lockstep::test
