#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "lib/core/files.h"

namespace lockstep {

using Json = nlohmann::ordered_json;

// Print and parse JSON through these functions: the library's own templates take seconds to compile in each file that
// uses them.

/// Returns JSON text: one line by default, or indented by `indent` spaces. Bytes that are not UTF-8, as in some file
/// names, become U+FFFD.
std::string to_text(const Json& json, int indent = -1);

/// Parses JSON. If the text is invalid, throws an InputError whose message begins with `where`.
Json parse_json(std::string_view text, const std::string& where);

/// Parses JSON, and returns null if the text is invalid.
Json parse_json_or_null(std::string_view text);

/// Returns a hash that does not depend on the order of keys, because JSON tools do not preserve that order.
uint64_t hash_json(const Json& json, uint64_t seed = 0);

/// Makes an object with many keys. Adding them one by one would take quadratic time, because objects keep their order.
Json object_of(std::map<std::string, Json> members);

Json read_json(const Path& path);

/// Throws an InputError now if a result could not be written there, or would replace a file that is not JSON.
void check_json_output(const Path& path);

/// Writes the file atomically and syncs it to disk.
void write_json(const Path& path, const Json& json);

}  // namespace lockstep
