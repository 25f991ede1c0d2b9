#include "lib/bench/kernel_profile.h"

#include <torch/csrc/autograd/profiler_kineto.h>

#include <map>

namespace lockstep {

std::string profile_kernels(const Device& device, int64_t steps, const std::function<void()>& take_steps) {
  namespace profiler = torch::autograd::profiler;
  const bool is_cuda = device.id().is_cuda();
  const profiler::ProfilerConfig config(profiler::ProfilerState::KINETO);
  std::set activities{profiler::ActivityType::CPU};
  if (is_cuda) activities.insert(profiler::ActivityType::CUDA);
  profiler::prepareProfiler(config, activities);
  profiler::enableProfiler(config, activities);
  take_steps();
  const auto result = profiler::disableProfiler();

  struct Total {
    double milliseconds = 0;
    int64_t calls = 0;
  };
  std::map<std::string, Total> by_name;
  for (const profiler::KinetoEvent& event : result->events()) {
    if (event.deviceType() != (is_cuda ? at::kCUDA : at::kCPU)) continue;
    Total& total = by_name[event.name()];
    total.milliseconds += 1e-6 * static_cast<double>(event.durationNs());
    ++total.calls;
  }
  std::vector<std::pair<std::string, Total>> rows(by_name.begin(), by_name.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second.milliseconds; });
  std::string table = fmt::format("{:>10} {:>10}  {}\n", "ms/step", "calls/step",
                                  is_cuda ? "kernel" : "operation, including those that it calls");
  const double per_step = 1 / static_cast<double>(steps);
  for (const auto& [name, total] : rows)
    table += fmt::format("{:10.3f} {:10.1f}  {}\n", total.milliseconds * per_step,
                         static_cast<double>(total.calls) * per_step, name);
  return table;
}

}  // namespace lockstep
