#include "lib/bench/result_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include "lib/core/clock.h"
#include "lib/core/process.h"
#include "lib/core/version.h"

namespace lockstep {
namespace {

/// A lock on the results file, held by creating a folder: mkdir is atomic on every file system, while file locks are
/// not.
class Turn {
 public:
  explicit Turn(const Path& file) {
    if (is_other(file)) return;
    const Path target = weakly_canonical(absolute(file));
    folder_ = target.parent_path() / fmt::format(".{}.turn", target.filename().string());
    // The lock is held for milliseconds, so one that lasts this long belongs to a job that has died.
    constexpr double kPatience = 20;
    std::error_code ignored;
    auto made = last_write_time(folder_, ignored);
    for (Stopwatch waited; ::mkdir(folder_.c_str(), 0777) != 0 && errno == EEXIST;
         std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
      if (const auto now = last_write_time(folder_, ignored); std::exchange(made, now) != now) waited.restart();
      if (waited.seconds() > kPatience) break;
    }
  }
  ~Turn() { ::rmdir(folder_.c_str()); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  Path folder_;
};

}  // namespace

ResultEntry::ResultEntry(Path path, std::string section, int ranks)
    : path_(std::move(path)),
      section_(std::move(section)),
      rate_key_(fmt::format("perf{}", ranks)),
      details_key_(fmt::format("details{}", ranks)) {}

Json ResultEntry::read() const {
  const bool has_results = exists(path_) && !is_other(path_) && file_size(path_) > 0;
  Json results = has_results ? read_json(path_) : Json::object();
  if (!results.is_object() || !results.value(section_, Json::object()).is_object()) {
    bad_input("{} is not a file of benchmark results; choose another --output", path_.string());
  }
  return results;
}

void ResultEntry::check(const RunSettings& job, bool force) const {
  check_writable(path_);
  const Json section = read().value(section_, Json::object());
  if (force || !section.contains(rate_key_)) return;
  const Json::json_pointer stored("/" + details_key_ + "/settings");
  const Json now = job.schema().values();
  std::string difference = section.contains(stored) ? "" : "unrecorded settings";
  const Json before = section.value(stored, Json::object());
  for (const auto& [key, value] : before.items()) {
    if (now.value(key, value) != value) difference = fmt::format("{}={}", key, to_text(value));
  }
  if (!difference.empty()) {
    bad_input("{} already has {}.{}, measured with {}; pass --force to replace it, or choose another --output",
              path_.string(), section_, rate_key_, difference);
  }
}

void ResultEntry::write(const RunSettings& job, Json measurements, bool force) const {
  const Turn turn(path_);
  check(job, force);
  measurements.update({{"commit", commit()}, {"host", host_name()}, {"settings", job.schema().values()}});
  Json results = read();
  results[section_][rate_key_] =
      measurements.at(measurements.contains("samples_per_second") ? "samples_per_second" : "bus_bytes_per_second");
  results[section_][details_key_] = measurements;
  write_json(path_, results);
}

void ResultEntry::write_accuracy(double percent) const {
  const Turn turn(path_);
  Json results = read();
  results[section_]["accu"] = {{"accuracy_top-1", percent}};
  write_json(path_, results);
}

}  // namespace lockstep
