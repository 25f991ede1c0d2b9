#pragma once

#include <string>

#include "lib/comm/communicator.h"
#include "lib/core/error.h"
#include "lib/core/json.h"
#include "lib/weights/named_tensors.h"

namespace lockstep {

constexpr int64_t kCheckpointFormatVersion = 1;
constexpr const char* kCheckpointVersionKey = "lockstep_checkpoint";  ///< In the file's metadata.

/// What a run has done, besides its tensors.
struct RunState {
  int64_t step = 0;
  double train_seconds = 0;  ///< In steps, over all attempts.
  Json val;                  ///< The last validation; null before the first.
  Json best;                 ///< {"step", "score", "value"}; null before the first validation.
  std::string train_hash;    ///< The content hashes of the splits.
  std::string val_hash;
  Json data;  ///< The training split's Description.
  /// The loss terms summed over the steps since the last log line, so that a resumed run logs the same.
  std::vector<double> unlogged_terms;
  int64_t unlogged_steps = 0;
  bool owes_validation = false;  ///< That after `step` was cut short.
  int64_t skipped_steps = 0;     ///< For values that were not finite; fp16's overflows are not among them.
  int64_t skips_in_a_row = 0;
  Json changes = Json::array();  ///< {"step", "change"} for each that the user allowed.
  std::string hardware;          ///< The hardware_kind() that took the last step.
  int64_t validations_cut = 0;   ///< Since one has ended.
  Json val_details;              ///< Of the last validation, such as scores by class.
  /// By what it went into, over all attempts and on rank 0.
  std::map<std::string, double> seconds;
};

/// The file is sound, but from a later release.
class NewerCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

/// One safetensors file; docs/formats.md describes it.
struct Checkpoint {
  NamedTensors model;
  NamedTensors optimizer;
  std::string settings;  ///< Resolved YAML.
  RunState state;

  /// Atomic and durable.
  void write(const Path& path) const;

  /// Checks the version and the checksum. Errors are InputErrors that name the file.
  static Checkpoint read(const Path& path);
  static Checkpoint parse(std::string bytes, const std::string& where);
  /// Collective: rank 0 reads for all.
  static Checkpoint read(const Path& path, Communicator& comm);
};

/// The `weights_hash` of a run: of parameters and buffers, bit for bit.
std::string weights_hash(const NamedTensors& model);

}  // namespace lockstep
