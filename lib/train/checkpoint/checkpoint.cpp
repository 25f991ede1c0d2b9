#include "lib/train/checkpoint/checkpoint.h"

#include <boost/algorithm/hex.hpp>

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"
#include "lib/core/version.h"
#include "lib/weights/safetensors.h"

namespace lockstep {

namespace {

constexpr const char* kChecksumKey = "checksum";
constexpr const char* kGraphKey = "graph";

Json state_to_json(const RunState& state) {
  return {{"step", state.step},
          {"train_seconds", state.train_seconds},
          {"val", state.val},
          {"best", state.best},
          {"train_hash", state.train_hash},
          {"val_hash", state.val_hash},
          {"data", state.data},
          {"unlogged_terms", state.unlogged_terms},
          {"unlogged_steps", state.unlogged_steps},
          {"owes_validation", state.owes_validation},
          {"skipped_steps", state.skipped_steps},
          {"skips_in_a_row", state.skips_in_a_row},
          {"changes", state.changes},
          {"hardware", state.hardware},
          {"validations_cut", state.validations_cut},
          {"val_details", state.val_details},
          {"seconds", state.seconds},
          {"best_val", state.best_val},
          {"validations_since_best", state.validations_since_best},
          {"seconds_to_best", state.seconds_to_best},
          {"starting_files", state.starting_files},
          {"epoch", state.epoch},
          {"epoch_terms", state.epoch_terms},
          {"epoch_steps", state.epoch_steps},
          {"all_reduce", state.all_reduce}};
}

RunState state_from_json(const Json& json) {
  return {json.at("step"),
          json.at("train_seconds"),
          json.at("val"),
          json.at("best"),
          json.at("train_hash"),
          json.at("val_hash"),
          json.at("data"),
          json.at("unlogged_terms"),
          json.at("unlogged_steps"),
          json.value("owes_validation", false),
          json.value("skipped_steps", int64_t{0}),
          json.value("skips_in_a_row", int64_t{0}),
          json.value("changes", Json::array()),
          json.value("hardware", ""),
          json.value("validations_cut", int64_t{0}),
          json.value("val_details", Json()),
          json.value("seconds", std::map<std::string, double>()),
          json.value("best_val", Json()),
          json.value("validations_since_best", int64_t{0}),
          json.value("seconds_to_best", json.at("train_seconds").get<double>()),
          json.value("starting_files", Json()),
          json.value("epoch", int64_t{0}),
          json.value("epoch_terms", std::vector<double>()),
          json.value("epoch_steps", int64_t{0}),
          json.value("all_reduce", "halving")};
}

std::string checksum_of(const Safetensors& file) {
  uint64_t hash = 0;
  for (const auto& [key, value] : file.metadata) {
    if (key != kChecksumKey) hash = hash_text(value, hash_text(key, hash));
  }
  for (const auto& [name, tensor] : file.tensors) {
    hash = hash_bytes(bytes_of(tensor.sizes()), hash_text(tensor.is_floating_point() ? "real" : "integer", hash));
  }
  return to_hex(hash_tensors(file.tensors, hash));
}

}  // namespace

Checkpoint Checkpoint::parse(std::string bytes, const std::string& where) {
  Safetensors file = parse_safetensors(std::move(bytes), where);
  if (!file.metadata.contains(kCheckpointVersionKey))
    bad_input("{} holds tensors, but is not a Lockstep checkpoint", where);
  if (parse_integer(file.metadata[kCheckpointVersionKey]).value_or(0) > kCheckpointFormatVersion) {
    throw NewerCheckpoint(
        fmt::format("{} has checkpoint format version {}, but this trainer reads up to version {}; update Lockstep",
                    where, file.metadata[kCheckpointVersionKey], kCheckpointFormatVersion));
  }
  if (file.metadata[kChecksumKey] != checksum_of(file)) bad_input("{} is damaged: its checksum does not match", where);

  Checkpoint checkpoint{.settings = file.metadata["settings"],
                        .state = state_from_json(parse_json(file.metadata["state"], where)),
                        .graph = stored_graph(file.metadata, where)};
  for (const auto& [name, tensor] : file.tensors)
    (name.starts_with("optimizer.") ? checkpoint.optimizer : checkpoint.model)[name] = tensor;
  return checkpoint;
}

void Checkpoint::write(const Path& path) const {
  // "format" is what Python's libraries look for.
  Safetensors file{model,
                   {{"format", "pt"},
                    {kCheckpointVersionKey, std::to_string(kCheckpointFormatVersion)},
                    {"commit", commit()},
                    {"settings", settings},
                    {"state", to_text(state_to_json(state))}}};
  file.tensors.insert(optimizer.begin(), optimizer.end());
  store_graph(graph, file.metadata);
  file.metadata[kChecksumKey] = checksum_of(file);
  write_safetensors(path, file);
}

Checkpoint Checkpoint::read(const Path& path) { return parse(read_file(path), path.string()); }

Checkpoint Checkpoint::read(const Path& path, Communicator& comm) {
  return parse(broadcast_bytes(comm, comm.is_root() ? read_file(path) : "", {"reading a checkpoint"}), path.string());
}

// As text in the metadata, so that the file's tensors remain the state dict that Python loads.
void store_graph(const std::string& graph, std::map<std::string, std::string>& metadata) {
  if (!graph.empty()) metadata[kGraphKey] = boost::algorithm::hex(graph);
}

std::string stored_graph(const std::map<std::string, std::string>& metadata, const std::string& where) try {
  return metadata.contains(kGraphKey) ? boost::algorithm::unhex(metadata.at(kGraphKey)) : "";
} catch (const boost::algorithm::hex_decode_error&) {
  bad_input("{} is damaged: its graph is not hexadecimal", where);
}

std::string weights_hash(const NamedTensors& model) { return to_hex(hash_tensors(model)); }

}  // namespace lockstep
