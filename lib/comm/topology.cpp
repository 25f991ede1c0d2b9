#include "lib/comm/topology.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "lib/core/json.h"
#include "lib/core/process.h"
#include "lib/core/text.h"

namespace lockstep {
namespace {

int core_of(int cpu) {
  std::ifstream siblings(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
  int first = 0;
  return siblings >> first ? first : cpu;
}

// A container's mask may show every CPU of the host while its quota allows two.
double read_quota() {
  std::ifstream limit("/sys/fs/cgroup/cpu.max");
  double quota = 0;
  double period = 0;
  return limit >> quota >> period ? quota / period : 0;
}

}  // namespace

Placement Placement::of_this_process() {
  Placement placement{
      .host = host_name(), .host_cpus = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)), .quota_cpus = read_quota()};
  std::vector<cpu_set_t> mask(8);  // Room for 8,192 CPUs.
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  sched_getaffinity(0, bytes, mask.data());
  for (int cpu = 0; cpu < static_cast<int>(8 * bytes); ++cpu) {
    if (!CPU_ISSET_S(cpu, bytes, mask.data())) continue;
    placement.cpus.push_back(cpu);
    placement.cores.push_back(core_of(cpu));
  }
  return placement;
}

std::string Placement::serialize() const { return to_text(Json::array({host, cpus, cores, host_cpus, quota_cpus})); }

Placement Placement::parse(const std::string& text) {
  const Json json = parse_json_or_null(text);
  return {json[0], json[1], json[2], json[3], json[4]};
}

Topology::Topology(std::vector<Placement> by_rank) : ranks_(std::move(by_rank)) {
  for (int rank = 0; rank < std::ssize(ranks_); ++rank) by_host_[ranks_[rank].host].push_back(rank);
}

int Topology::hosts() const { return static_cast<int>(by_host_.size()); }

int Topology::local_rank(int rank) const {
  const std::vector<int>& on_host = ranks_beside(rank);
  return static_cast<int>(std::ranges::find(on_host, rank) - on_host.begin());
}

std::vector<int> Topology::first_ranks() const {
  std::vector<int> firsts;
  firsts.reserve(by_host_.size());
  for (const auto& [host, ranks] : by_host_) firsts.push_back(ranks.front());
  std::ranges::sort(firsts);
  return firsts;
}

double Topology::core_share(int rank) const {
  const std::vector<int>& on_host = ranks_beside(rank);
  std::map<int, int> users;
  for (const int other : on_host) {
    for (const int core : std::set(ranks_[other].cores.begin(), ranks_[other].cores.end())) ++users[core];
  }
  const Placement& own = ranks_[rank];
  double share = 1e-9;  // The small offset keeps three thirds from rounding down to zero cores.
  for (const int core : std::set(own.cores.begin(), own.cores.end())) share += 1.0 / users[core];
  return own.quota_cpus > 0 ? std::min(share, own.quota_cpus / static_cast<double>(on_host.size())) : share;
}

int Topology::cores_for(int rank) const { return std::max(1, static_cast<int>(core_share(rank))); }

std::vector<std::string> Topology::describe(const std::vector<std::string>& cards) const {
  constexpr int kMostLines = 8;
  const int ranks = static_cast<int>(ranks_.size());
  std::vector<std::string> lines;
  lines.reserve(kMostLines + 1);
  for (int rank = 0; rank < std::min(ranks, kMostLines); ++rank) {
    lines.push_back(fmt::format("rank {}: host {}, local rank {}, CPUs {}{}", rank, ranks_[rank].host, local_rank(rank),
                                format_cpus(ranks_[rank].cpus), cards.empty() ? "" : ", " + cards[rank]));
  }
  if (ranks > kMostLines) lines.push_back(fmt::format("and {} more", format_count(ranks - kMostLines, "rank")));
  return lines;
}

std::vector<std::string> Topology::warnings() const {
  std::vector<std::string> lines;
  for (int rank = 0; rank < std::ssize(ranks_) && lines.empty(); ++rank) {
    const Placement& own = ranks_[rank];
    const auto on_host = std::ssize(ranks_beside(rank));
    const bool has_one_core = std::ranges::count(own.cores, own.cores.front()) == std::ssize(own.cores);
    if (core_share(rank) < 1) {
      lines.push_back(fmt::format("rank {} on {} has only {:.2f} of a core, and all ranks wait for the slowest", rank,
                                  own.host, core_share(rank)));
    } else if (has_one_core && own.host_cpus >= 2 * on_host * std::ssize(own.cpus)) {
      lines.push_back(fmt::format(
          "rank {} is bound to one core, but {} has {} CPUs for {}; to use more, pass mpirun --bind-to none or "
          "--map-by slot:PE=N, or srun --cpus-per-task=N",
          rank, own.host, own.host_cpus, format_count(on_host, "rank")));
    }
  }
  return lines;
}

std::string format_cpus(const std::vector<int>& cpus) {
  std::string text;
  for (size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) ++last;
    text += fmt::format("{}{}", first > 0 ? "," : "", cpus[first]);
    if (last > first) text += fmt::format("-{}", cpus[last]);
  }
  return text;
}

}  // namespace lockstep
