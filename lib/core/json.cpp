#include "lib/core/json.h"

#include <map>

#include "lib/core/error.h"
#include "lib/core/hash.h"

namespace lockstep {
namespace {

Json with_sorted_keys(Json json) {
  if (!json.is_structured()) return json;
  for (Json& member : json) member = with_sorted_keys(std::move(member));
  if (json.is_array()) return json;
  std::map<std::string, Json> sorted;
  for (const auto& member : json.items()) sorted[member.key()] = std::move(member.value());
  return sorted;
}

}  // namespace

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json parse_json(std::string_view text, const std::string& where) {
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    bad_input("{}: not valid JSON ({})", where, error.what());
  }
}

Json parse_json_or_null(std::string_view text) {
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return json.is_discarded() ? Json() : json;
}

uint64_t hash_json(const Json& json, uint64_t seed) { return hash_text(to_text(with_sorted_keys(json)), seed); }

Json object_of(std::map<std::string, Json> members) {
  Json object = Json::object();
  Json::object_t::Container& list = object.get_ref<Json::object_t&>();
  list.reserve(members.size());
  for (auto& [key, value] : members) list.emplace_back(key, std::move(value));
  return object;
}

Json read_json(const Path& path) { return parse_json(read_file(path), path.string()); }

void check_json_output(const Path& path) {
  check_writable(path);
  if (is_regular_file(path) && file_size(path) > 0 && parse_json_or_null(read_file(path)).is_null()) {
    bad_input("{} exists and is not JSON, so it will not be overwritten; choose another file", path.string());
  }
}

void write_json(const Path& path, const Json& json) { write_atomically(path, to_text(json, 2) + "\n"); }

}  // namespace lockstep
