#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "lib/core/files.h"

namespace lockstep {

using Json = nlohmann::ordered_json;

// Print and parse through these: the library's own templates take seconds to compile in each file that uses them.

/// One line, or indented. Bytes that are not UTF-8, as in some file names, become U+FFFD.
std::string to_text(const Json& json, int indent = -1);

/// Throws an InputError that begins with `where`.
Json parse_json(std::string_view text, const std::string& where);

/// Null if the text is not JSON.
Json parse_json_or_null(std::string_view text);

/// Independent of the order of keys, which JSON tools do not keep.
uint64_t hash_json(const Json& json, uint64_t seed = 0);

Json read_json(const Path& path);

/// Throws an InputError now if a result could not be written there, or would replace a file that is not JSON.
void check_json_output(const Path& path);

/// Atomic and durable.
void write_json(const Path& path, const Json& json);

}  // namespace lockstep
