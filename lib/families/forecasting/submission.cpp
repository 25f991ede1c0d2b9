#include "lib/families/forecasting/submission.h"

#include <cstring>
#include <set>

#include "data_hdf5/result_file.h"
#include "lib/core/text.h"
#include "lib/families/forecasting/import/sources.h"
#include "lib/formats/parquet.h"

namespace lockstep::forecasting {
namespace {

constexpr size_t kMostModes = 6;

std::string scene_id(std::string_view name) {
  constexpr std::string_view kPrefix = "scenario_";
  const std::string stem = Path(name).stem();
  return stem.substr(stem.starts_with(kPrefix) ? kPrefix.size() : 0);
}

/// Each mode has its probability, all its x and then all its y.
struct Record {
  explicit Record(std::string_view bytes) : agent(bytes.substr(0, bytes.find('\0'))) {
    bytes.remove_prefix(agent.size() + 1);
    values.resize(bytes.size() / sizeof(double));
    std::memcpy(values.data(), bytes.data(), bytes.size());
  }

  std::string agent;
  std::vector<double> values;
};

void write_first(const Path& path, std::span<const TableRecord> records, size_t steps) {
  std::vector<double> rows;
  for (const auto& [name, bytes] : records) {
    const auto id = static_cast<double>(parse_integer(scene_id(name)).value());
    const std::vector<double> values = Record(bytes).values;
    for (size_t mode = 0; mode < values.size(); mode += 1 + 2 * steps) {
      for (size_t step = mode + 1; step <= mode + steps; ++step)
        rows.insert(rows.end(), {id, values[step], values[step + steps], values[mode]});
    }
  }
  const std::string_view bytes(reinterpret_cast<const char*>(rows.data()), rows.size() * sizeof(double));
  Hdf5ResultFile out(path);
  out.add("argoverse_forecasting", DType::float64, {std::ssize(rows) / 4, 4}, {&bytes, 1});
  out.commit();
}

void write_second(const Path& path, std::span<const TableRecord> records, size_t steps) {
  ParquetTable table;
  for (const char* name :
       {"scenario_id", "track_id", "probability", "predicted_trajectory_x", "predicted_trajectory_y"})
    table.columns.emplace_back(name, ParquetColumn());
  const auto append = [&](size_t column, std::span<const double> values) {
    std::ranges::copy(values, std::back_inserter(table.columns[column].second.numbers));
  };
  for (const auto& [name, bytes] : records) {
    const Record record(bytes);
    for (std::span mode = record.values; !mode.empty(); mode = mode.subspan(1 + 2 * steps), ++table.rows) {
      table.columns[0].second.texts.push_back(scene_id(name));
      table.columns[1].second.texts.push_back(record.agent);
      append(2, mode.first(1));
      append(3, mode.subspan(1, steps));
      append(4, mode.subspan(1 + steps, steps));
    }
  }
  write_parquet(path, table);
}

}  // namespace

std::optional<Submission> Submission::for_extension(const std::string& extension, const Horizon& horizon,
                                                    int64_t future_steps) {
  const bool is_second = extension == ".parquet";
  if (!is_second && extension != ".h5") return std::nullopt;
  if (const Horizon wanted = is_second ? kArgoverse2 : kArgoverse1;
      horizon != wanted || future_steps != wanted.future) {
    bad_input(
        "a {} file is a submission for Argoverse {}, which needs {} future steps, but the model predicts {}; Argoverse "
        "1 "
        "takes .h5 and Argoverse 2 .parquet",
        extension, is_second ? 2 : 1, wanted.future, future_steps);
  }
  return Submission(is_second, future_steps);
}

void Submission::check_scene(const std::string& name, const std::string& agent) const {
  if (is_second_ && agent.empty())
    bad_input("{}: a submission needs the focal track's id, which is not packed; predict the scenario files", name);
  if (!is_second_ && !parse_integer(scene_id(name)))
    bad_input("{}: a submission identifies a scene by the number in its file's name, as in 1234.csv", name);
}

// The challenges take the six most probable modes, whose probabilities must add up to 1.
std::string Submission::record_of(std::span<const Mode> modes, const Scene& scene, const std::string& agent) {
  modes = modes.first(std::min(modes.size(), kMostModes));
  double total = 0;
  for (const Mode& mode : modes) total += mode.probability;
  std::vector<double> values;
  for (const Mode& mode : modes) {
    values.push_back(mode.probability / total);
    for (const auto coordinate : {&Place::x, &Place::y}) {
      for (const Place place : mode.places) values.push_back(scene.frame.to_city(place).*coordinate);
    }
  }
  return (agent + '\0').append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double));
}

void Submission::write(const Path& path, std::span<const TableRecord> records) const {
  std::set<std::string> ids;
  for (const TableRecord& record : records) {
    if (!ids.insert(scene_id(record.name)).second)
      bad_input("{} has the same id as an earlier scene; a submission is for one split", record.name);
  }
  (is_second_ ? write_second : write_first)(path, records, steps_);
}

}  // namespace lockstep::forecasting
