#include "lib/bench/step_profile.h"

#include <fmt/ranges.h>

#include <map>

namespace lockstep {

Json profile_steps(std::span<const timeline::Interval> intervals, double host_waited) {
  std::map<std::string_view, double> seconds;
  double steps = 0;
  for (const timeline::Interval& interval : intervals) {
    seconds[interval.name] += interval.seconds;
    steps += std::string_view(interval.name) == "step" ? 1 : 0;
  }
  // With NCCL, only the timeline scope sees the wait. On CPUs, the host also waits for counts and batch norms.
  const double communication = std::max(host_waited, seconds["waiting for gradients"]);
  return {{"data", seconds["data"] / steps},
          {"compute", std::max(0.0, seconds["step"] - seconds["data"] - communication - seconds["optimiser"]) / steps},
          {"communication", communication / steps},
          {"optimiser", seconds["optimiser"] / steps}};
}

Json profile_buckets(std::span<const timeline::Interval> intervals) {
  std::vector<std::pair<int64_t, double>> buckets;
  std::vector<const timeline::Interval*> of_step;
  double data_seconds = 0;
  double steps = 0;
  for (const timeline::Interval& interval : intervals) {  // Intervals are ordered by their end times.
    const std::string_view name = interval.name;
    if (name == "bucket") of_step.push_back(&interval);
    if (name == "data") data_seconds += interval.seconds;
    if (name != "step") continue;
    buckets.resize(of_step.size());
    for (size_t i = 0; i < of_step.size(); ++i)
      buckets[i] = {of_step[i]->bytes, buckets[i].second + of_step[i]->start - interval.start - data_seconds};
    of_step.clear();
    data_seconds = 0;
    ++steps;
  }
  Json profile = Json::array();
  for (const auto& [bytes, seconds] : buckets)
    profile.push_back({{"bytes", bytes}, {"ready_seconds", seconds / steps}});
  return profile;
}

void write_trace(const Path& path, std::span<const timeline::Interval> intervals, World& world) {
  const int rank = world.comm.rank();
  const auto naming = [&](const char* what, int thread, const std::string& name) {
    return to_text({{"ph", "M"}, {"name", what}, {"pid", rank}, {"tid", thread}, {"args", {{"name", name}}}});
  };
  std::vector<std::string> events{
      naming("process_name", 0, fmt::format("rank {} on {}", rank, world.topology.placement(rank).host)),
      naming("thread_name", 0, "main"), naming("thread_name", 1, "communication")};
  for (const auto& [name, start, seconds, bytes, is_on_main_thread] : intervals) {
    events.push_back(fmt::format(R"({{"ph":"X","name":"{}","pid":{},"tid":{},"ts":{:.1f},"dur":{:.1f}{}}})", name, rank,
                                 is_on_main_thread ? 0 : 1, 1e6 * start, 1e6 * seconds,
                                 bytes > 0 ? fmt::format(R"(,"args":{{"bytes":{}}})", bytes) : ""));
  }
  const std::vector<std::string> by_rank =
      gather_bytes_on_root(world.comm, fmt::format("{}", fmt::join(events, ",\n")), {"gathering the trace"});
  if (world.comm.is_root())
    write_atomically(path, fmt::format("{{\"traceEvents\": [\n{}\n]}}\n", fmt::join(by_rank, ",\n")));
}

}  // namespace lockstep
