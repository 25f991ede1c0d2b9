#include "lib/bench/energy.h"

#include <dlfcn.h>
#include <fmt/ranges.h>

#include <fstream>
#include <set>

namespace lockstep {
namespace {

/// Returns NaN if the file cannot be read.
double number_in(const Path& file) {
  double number = 0;
  return std::ifstream(file) >> number ? number : NAN;
}

}  // namespace

EnergyMeter::EnergyMeter(bool reads_host, const std::string& gpu_uuid, const Path& sysfs) {
  if (const Path cray = sysfs / "cray/pm_counters/energy"; !std::isnan(number_in(cray))) {
    if (reads_host) add("Cray", [cray] { return number_in(cray); });
    return;
  }
  if (reads_host) find_rapl(sysfs / "class/powercap");
  if (!gpu_uuid.empty()) find_nvml(gpu_uuid);
}

void EnergyMeter::add(std::string source, std::function<double()> joules, double wraps_at) {
  const double now = joules();
  counters_.push_back({std::move(source), std::move(joules), wraps_at, now});
}

void EnergyMeter::find_rapl(const Path& folder) {
  std::error_code absent;
  for (const Path& zone : std::vector<Path>(std::filesystem::directory_iterator(folder, absent), {})) {
    std::string name;
    std::ifstream(zone / "name") >> name;
    // The other zones, such as those of the cores, are parts or copies of a package's.
    if (!zone.filename().string().starts_with("intel-rapl:") || (!name.starts_with("package") && name != "dram"))
      continue;
    const auto joules = [file = zone / "energy_uj"] { return 1e-6 * number_in(file); };
    if (std::isnan(joules())) missing_["RAPL"] = fmt::format("only root may read {}", (zone / "energy_uj").string());
    add("RAPL", joules, 1e-6 * number_in(zone / "max_energy_range_uj"));
  }
  if (counters_.empty()) missing_["RAPL"] = fmt::format("{} has no energy counters", folder.string());
}

// The library comes with the driver, so a build cannot link against it.
void EnergyMeter::find_nvml(const std::string& uuid) {
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  const auto symbol = [](const char* name) { return library != nullptr ? dlsym(library, name) : nullptr; };
  const auto start = reinterpret_cast<int (*)()>(symbol("nvmlInit_v2"));
  const auto find = reinterpret_cast<int (*)(const char*, void**)>(symbol("nvmlDeviceGetHandleByUUID"));
  const auto count = reinterpret_cast<int (*)(void*, uint64_t*)>(symbol("nvmlDeviceGetTotalEnergyConsumption"));
  void* gpu = nullptr;
  if (start == nullptr || find == nullptr || count == nullptr || start() != 0 || find(uuid.c_str(), &gpu) != 0) {
    missing_["NVML"] = "libnvidia-ml.so.1 is missing, or does not know the GPU";
    return;
  }
  add("NVML", [count, gpu] {
    uint64_t millijoules = 0;
    return count(gpu, &millijoules) == 0 ? 1e-3 * static_cast<double>(millijoules) : NAN;
  });
}

void EnergyMeter::update() {
  for (Counter& counter : counters_) {
    const double now = counter.joules();
    counter.total += now - counter.last + (now < counter.last ? counter.wraps_at : 0);
    counter.last = now;
  }
}

Json EnergyMeter::read() {
  update();
  Json joules = Json::object();
  Json missing = missing_;
  for (const Counter& counter : counters_) {
    joules[counter.source] = joules.value(counter.source, 0.0) + counter.total;
  }
  for (const auto& [source, total] : joules.items()) {
    if (!(total.get<double>() > 0) && !missing.contains(source)) missing[source] = "its counter does not advance";
  }
  return {{"joules", joules}, {"missing", missing}};
}

Json energy_per_sample(const std::vector<Json>& by_rank, int64_t samples) {
  std::map<std::string, std::string> missing;
  for (const Json& rank : by_rank) {
    for (const auto& [source, reason] : rank.at("missing").items())
      missing.try_emplace(source, reason.get<std::string>());
  }
  double total = 0;
  std::set<std::string> sources;
  for (const Json& rank : by_rank) {
    for (const auto& [source, joules] : rank.at("joules").items()) {
      if (missing.contains(source)) continue;
      sources.insert(source);
      total += joules.get<double>();
    }
  }
  std::vector<std::string> reasons;
  reasons.reserve(missing.size());
  for (const auto& [source, reason] : missing) reasons.push_back(fmt::format("no {}: {}", source, reason));
  return {{"joules_per_sample", sources.empty() ? Json() : Json(total / static_cast<double>(samples))},
          {"sources", sources},
          {"reason", reasons.empty() ? Json() : Json(fmt::format("{}", fmt::join(reasons, "; ")))}};
}

}  // namespace lockstep
