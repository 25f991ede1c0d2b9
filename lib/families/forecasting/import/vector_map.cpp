// The city maps of Argoverse 1.

#include <fmt/ranges.h>

#include <pugixml.hpp>
#include <ranges>
#include <set>
#include <unordered_map>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/data/naming.h"
#include "lib/families/forecasting/import/sources.h"

namespace lockstep::forecasting {
namespace {

class MapFile {
 public:
  explicit MapFile(const Path& path) : path_(path), text_(read_file(path, int64_t{1} << 30)) {
    if (const auto parsed = document_.load_buffer(text_.data(), text_.size()); !parsed)
      bad_input("{}: not valid XML: {}", where(parsed.offset), parsed.description());
  }

  std::vector<Lane> lanes() {
    for (const pugi::xml_node node : document_.document_element().children("node"))
      points_[whole(node, "id")] = {coordinate(node, "x"), coordinate(node, "y")};
    std::vector<Lane> lanes;
    std::set<int64_t> ids;
    for (const pugi::xml_node way : document_.document_element().children("way")) {
      lanes.push_back(read_lane(way));
      if (!ids.insert(lanes.back().id).second)
        bad_input("{}: a second lane has the id {}", where(way), lanes.back().id);
    }
    if (lanes.empty()) bad_input("{} has no lane; expected <node> and <way> elements under its root", path_.string());
    return lanes;
  }

 private:
  std::string where(ptrdiff_t offset) const {
    return fmt::format("{}:{}", path_.string(),
                       1 + std::ranges::count(std::string_view(text_).substr(0, offset), '\n'));
  }
  std::string where(pugi::xml_node node) const { return where(node.offset_debug()); }

  [[noreturn]] void refuse(pugi::xml_node node, const char* name, const char* expected) const {
    bad_input("{}: {} of <{}> is '{}', but must be {}", where(node), name, node.name(), node.attribute(name).value(),
              expected);
  }

  int64_t whole(pugi::xml_node node, const char* name) const {
    if (const auto value = parse_integer(trim(node.attribute(name).value()))) return *value;
    refuse(node, name, "a whole number");
  }

  double coordinate(pugi::xml_node node, const char* name) const {
    if (const auto value = parse_real(trim(node.attribute(name).value())); value && std::abs(*value) <= kFarthest)
      return *value;
    refuse(node, name, "a number of metres");
  }

  void read_tag(pugi::xml_node tag, Lane& lane) const {
    const std::string key = to_lower(tag.attribute("k").value());
    const std::string value = to_lower(trim(tag.attribute("v").value()));
    const auto truth = [&] {
      if (value != "true" && value != "false") refuse(tag, "v", "True or False");
      return value == "true";
    };
    const auto link = [&](std::vector<int64_t>& ids) {
      if (value != "none") ids.push_back(whole(tag, "v"));
    };
    if (key == "has_traffic_control") lane.flags.has_traffic_control = truth();
    if (key == "is_intersection") lane.flags.is_intersection = truth();
    if (key == "predecessor") link(lane.predecessors);
    if (key == "successor") link(lane.successors);
    if (key == "l_neighbor_id") link(lane.left);
    if (key == "r_neighbor_id") link(lane.right);
    if (key != "turn_direction") return;
    lane.flags.turns_left = value == "left";
    lane.flags.turns_right = value == "right";
    if (value != "left" && value != "right" && value != "none") refuse(tag, "v", "LEFT, RIGHT or NONE");
  }

  Lane read_lane(pugi::xml_node way) const {
    Lane lane{whole(way, "lane_id")};
    for (const pugi::xml_node point : way.children("nd")) {
      const auto found = points_.find(whole(point, "ref"));
      if (found == points_.end()) refuse(point, "ref", "the id of a <node>");
      lane.centreline.push_back(found->second);
    }
    if (lane.centreline.size() < 2) bad_input("{}: the lane {} has fewer than two points", where(way), lane.id);
    for (const pugi::xml_node tag : way.children("tag")) read_tag(tag, lane);
    return lane;
  }

  Path path_;
  std::string text_;
  pugi::xml_document document_;
  std::unordered_map<int64_t, Place> points_;
};

}  // namespace

LaneMap read_vector_map(const Path& xml) { return LaneMap(MapFile(xml).lanes()); }

void CityMaps::look_in(const Path& folder) {
  constexpr std::string_view kStart = "pruned_argoverse_";
  std::error_code unreadable;  // The user may lack permission to list a folder above their own.
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    const std::string name = to_lower(entry.path().filename().string());
    if (!name.starts_with(kStart) || !name.ends_with("_vector_map.xml")) continue;
    const std::string city = name.substr(kStart.size(), name.find('_', kStart.size()) - kStart.size());
    if (!files_.emplace(city, entry.path()).second)
      bad_input("{} and {} are maps of the same city; keep only one of them", files_[city].string(),
                entry.path().string());
  }
}

std::shared_ptr<const CityMaps> CityMaps::in(const Path& folder) {
  auto maps = std::make_shared<CityMaps>();
  maps->look_in(folder);
  if (maps->files_.empty()) bad_input("{} holds no pruned_argoverse_CITY_NUMBER_vector_map.xml", folder.string());
  return maps;
}

std::shared_ptr<const CityMaps> CityMaps::near(const Path& scenes) {
  constexpr int kLevels = 4;  // The official layout is ROOT/train/data/NUMBER.csv and ROOT/map_files.
  auto maps = std::make_shared<CityMaps>();
  Path folder = canonical(scenes);
  for (int level = 0; level < kLevels && maps->files_.empty(); ++level, folder = folder.parent_path()) {
    maps->look_in(folder / "map_files");
    if (maps->files_.empty() && folder.filename() != "data") maps->look_in(folder);
  }
  return maps;
}

std::shared_ptr<const LaneMap> CityMaps::of(const std::string& city) const {
  const std::string key = to_lower(city);
  if (files_.empty() && (key == "mia" || key == "pit")) return nullptr;
  if (!files_.contains(key)) {
    bad_input("the city '{}' has no map pruned_argoverse_{}_NUMBER_vector_map.xml{}", city, city,
              files_.empty() ? ", and is neither MIA nor PIT" : " in " + files_.begin()->second.parent_path().string());
  }
  const std::scoped_lock lock(mutex_);
  if (!read_.contains(key)) read_.emplace(key, std::make_shared<const LaneMap>(read_vector_map(files_.at(key))));
  return read_.at(key);
}

}  // namespace lockstep::forecasting
