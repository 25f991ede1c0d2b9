// The scenes of Argoverse 1: a row for each track at each time.

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/families/forecasting/import/sources.h"
#include "lib/formats/csv.h"

namespace lockstep::forecasting {
namespace {

enum Column { kTimestamp, kTrackId, kObjectType, kX, kY, kCity };

Role read_role(const CsvReader& csv) {
  const std::string type = to_lower(csv.text(kObjectType));
  if (type == "others") return Role::other;
  if (type == "av") return Role::av;
  if (type == "agent") return Role::agent;
  bad_input("{}: OBJECT_TYPE is '{}', but must be AGENT, AV or OTHERS", csv.where(), csv.text(kObjectType));
}

struct Row {
  double time;
  size_t track;
  Place place;
  int64_t line;
};

/// Fills in all of `recording` but the places and times.
std::vector<Row> read_rows(const Path& path, const CityMaps& maps, Recording& recording) {
  CsvReader csv(path, {"TIMESTAMP", "TRACK_ID", "OBJECT_TYPE", "X", "Y", "CITY_NAME"});
  std::vector<Row> rows;
  std::map<std::string, size_t, std::less<>> numbers;
  std::string city;
  while (csv.next()) {
    if (rows.empty()) {
      city = csv.text(kCity);
      recording.map = with_context(csv.where(), [&] { return maps.of(city); });
    } else if (csv.text(kCity) != city && to_lower(csv.text(kCity)) != to_lower(city)) {
      bad_input("{}: CITY_NAME is '{}', but was '{}' before", csv.where(), csv.text(kCity), city);
    }
    const Role role = read_role(csv);
    const std::string_view id = csv.text(kTrackId);
    auto number = numbers.find(id);
    if (number == numbers.end()) {
      if (id.empty()) bad_input("{}: TRACK_ID is empty", csv.where());
      if (role == Role::agent && !recording.agent_id.empty())
        bad_input("{}: a second AGENT, '{}', after '{}'; a scene must have exactly one", csv.where(), id,
                  recording.agent_id);
      if (role == Role::agent) recording.agent_id = id;
      number = numbers.emplace(id, numbers.size()).first;
      recording.tracks.push_back({role, std::vector<Place>(kArgoverse1.steps())});
    }
    if (recording.tracks[number->second].role != role)
      bad_input("{}: the track '{}' had another OBJECT_TYPE before", csv.where(), id);
    const Place place{csv.number(kX), csv.number(kY)};
    if (place.length() > kFarthest)
      bad_input("{}: X and Y must be in metres, and at most {} m from the origin", csv.where(), kFarthest);
    rows.push_back({csv.number(kTimestamp), number->second, place, csv.line_number()});
    if (numbers.size() > kMostTracks || rows.size() > kMostTracks * kArgoverse1.steps())
      bad_input("{}: the scene has more than {} tracks, or more rows than that many tracks can have", csv.where(),
                kMostTracks);
  }
  if (recording.agent_id.empty())
    bad_input("{}:{}: the file ends without a row of the OBJECT_TYPE AGENT", path.string(), csv.line_number() - 1);
  return rows;
}

}  // namespace

bool is_argoverse1_scene(const Path& path) { return to_lower(path.extension().string()) == ".csv"; }

Recording read_argoverse1(const Path& csv, const CityMaps& maps) {
  Recording recording{kArgoverse1};
  const std::vector<Row> rows = read_rows(csv, maps, recording);
  std::vector<double> times(rows.size());
  std::ranges::transform(rows, times.begin(), &Row::time);
  std::ranges::sort(times);
  times.erase(std::ranges::unique(times).begin(), times.end());
  if (std::ssize(times) != kArgoverse1.observed && std::ssize(times) != kArgoverse1.steps()) {
    bad_input("{}:{}: the file ends with {}; a scene must have {}, or {} without its future", csv.string(),
              rows.back().line, format_count(std::ssize(times), "distinct TIMESTAMP"), kArgoverse1.steps(),
              kArgoverse1.observed);
  }
  if (const double interval = (times.back() - times.front()) / static_cast<double>(times.size() - 1);
      interval < 0.02 || interval > 0.5) {
    bad_input(
        "{}: its TIMESTAMP values are {:.4g} apart, but must be in seconds, about 0.1 apart; convert milliseconds, "
        "nanoseconds or frame numbers to seconds",
        csv.string(), interval);
  }
  for (const Row& row : rows) {
    Place& place = recording.tracks[row.track].places[std::ranges::lower_bound(times, row.time) - times.begin()];
    if (place.is_present()) bad_input("{}:{}: a second row of this track at this TIMESTAMP", csv.string(), row.line);
    place = row.place;
  }
  for (int64_t step = 0; step < kArgoverse1.observed; ++step) recording.seconds.push_back(times[step] - times[0]);
  with_context(csv, [&] { settle_agent(recording, std::ssize(times)); });
  return recording;
}

}  // namespace lockstep::forecasting
