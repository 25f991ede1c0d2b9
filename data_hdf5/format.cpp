#include "data_hdf5/format.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/hash.h"

namespace lockstep {
namespace {

constexpr const char* kFormatName = "lockstep-data";

Json manifest_body(const Manifest& manifest) {
  Json json = {{"format", kFormatName},
               {"version", manifest.description.version},
               {"samples", manifest.samples()},
               {"content_hash", manifest.content_hash()}};
  json.update(manifest.description.to_json_with_legend());
  json["shards"] = Json::array();
  for (const ShardInfo& shard : manifest.shards) json["shards"].push_back(shard.to_json());
  return json;
}

}  // namespace

RowLayout::RowLayout(const std::vector<Field>& fields) {
  for (const Field& field : fields) {
    Columns& columns = columns_.emplace_back();
    columns.value = words_++;
    if (field.dimensions == 0) {
      if (size_of(field.type) != sizeof(uint64_t)) fail("the scalar field '{}' must be int64 or float64", field.name);
      continue;
    }
    columns.checksum = words_++;
    if (!field.chunk.empty()) columns.first_chunk = words_++;
    columns.shape = words_;
    words_ += field.dimensions;
  }
  ++words_;
}

uint64_t row_checksum(std::span<const uint64_t> row, uint64_t shard_content, int64_t row_number) {
  return hash_bytes(bytes_of(row.first(row.size() - 1)), shard_content + row_number);
}

Json ShardInfo::to_json() const {
  return {{"file", file},
          {"samples", samples},
          {"bytes", bytes},
          {"content", to_hex(content)},
          {"source", to_hex(source)},
          {"table_offset", offsets.table},
          {"data_offsets", offsets.data},
          {"chunk_checksum_offsets", offsets.chunk_checksums}};
}

ShardInfo ShardInfo::from_json(const Json& json) {
  return {json.at("file"),
          json.at("samples"),
          json.at("bytes"),
          from_hex(json.at("content").get<std::string>()),
          from_hex(json.at("source").get<std::string>()),
          {json.at("table_offset"), json.at("data_offsets"), json.at("chunk_checksum_offsets")}};
}

int64_t Manifest::samples() const {
  int64_t total = 0;
  for (const ShardInfo& shard : shards) total += shard.samples;
  return total;
}

int64_t Manifest::bytes() const {
  int64_t total = 0;
  for (const ShardInfo& shard : shards) total += shard.bytes;
  return total;
}

std::string Manifest::content_hash() const {
  uint64_t content = 0;
  for (const ShardInfo& shard : shards) content += shard.content;
  return to_hex(hash_json(description.to_json(), content));
}

std::string Manifest::to_text() const {
  Json json = manifest_body(*this);
  json["checksum"] = to_hex(hash_json(json));
  return lockstep::to_text(json, 1) + "\n";
}

Manifest Manifest::parse(std::string_view text, const std::string& where) {
  Json json = parse_json(text, where);
  if (!json.is_object() || json["format"] != kFormatName) bad_input("{} is not a Lockstep manifest", where);
  if (json["version"] > kDataFormatVersion) {
    bad_input("{} has data format version {}, but this trainer reads up to version {}; update the trainer", where,
              lockstep::to_text(json["version"]), kDataFormatVersion);
  }
  const Json checksum = json["checksum"];
  json.erase("checksum");
  if (checksum != to_hex(hash_json(json))) {
    bad_input("{} is damaged or was edited: its checksum does not match; restore it or pack the data again", where);
  }
  Manifest manifest{Description::from_json(json), {}};
  for (const Json& shard : json.at("shards")) manifest.shards.push_back(ShardInfo::from_json(shard));
  return manifest;
}

std::vector<std::string> list_splits(const Path& data) {
  std::vector<std::string> splits;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(data, ignored)) {
    if (exists(entry.path() / kManifestName, ignored) || exists(entry.path() / kUnfinishedName, ignored)) {
      splits.push_back(entry.path().filename());
    }
  }
  std::ranges::sort(splits);
  return splits;
}

std::string read_manifest_text(const Path& data, const std::string& split) {
  const Path folder = data / split;
  if (exists(folder / kManifestName)) return read_file(folder / kManifestName);
  if (exists(folder / kUnfinishedName)) {
    bad_input("packing {} has not finished; run the same `trainer pack` again to continue it", folder.string());
  }
  if (!exists(data)) bad_input("{} does not exist; `trainer pack` makes a data set", data.string());
  if (const auto splits = list_splits(data); !splits.empty()) {
    bad_input("{} has no split '{}', only: {}", data.string(), split, fmt::join(splits, ", "));
  }
  if (exists(data / kManifestName))
    bad_input("{} is one split of a data set; name the folder above it instead", data.string());
  bad_input("{} is not a packed data set: there is no {}; `trainer pack` makes one", data.string(),
            (folder / kManifestName).string());
}

}  // namespace lockstep
