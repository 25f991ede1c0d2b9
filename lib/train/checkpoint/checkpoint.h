#pragma once

#include <string>

#include "lib/comm/communicator.h"
#include "lib/core/error.h"
#include "lib/core/json.h"
#include "lib/weights/named_tensors.h"

namespace lockstep {

constexpr int64_t kCheckpointFormatVersion = 1;
constexpr const char* kCheckpointVersionKey = "lockstep_checkpoint";  ///< In the file's metadata.

/// A run's progress: everything that a checkpoint holds besides tensors and settings.
struct RunState {
  int64_t step = 0;
  double train_seconds = 0;  ///< Time spent in training steps, summed over all resumes.
  Json val;                  ///< The metrics of the last validation; null before the first.
  Json best;                 ///< {"step", "score", "value"}; null before the first validation.
  std::string train_hash;    ///< The content hashes of the splits.
  std::string val_hash;
  Json data;  ///< The training split's Description.
  /// The loss terms summed over the steps since the last log line, so that a resumed run logs the same.
  std::vector<double> unlogged_terms;
  int64_t unlogged_steps = 0;
  bool owes_validation = false;  ///< True if the validation after `step` is still to be done.
  int64_t skipped_steps = 0;     ///< Steps skipped for non-finite values, not counting fp16 gradient overflows.
  int64_t skips_in_a_row = 0;
  Json changes = Json::array();  ///< {"step", "change"} for each change made with --allow-change.
  std::string hardware;          ///< The hardware_kind() that took the last step.
  int64_t validations_cut = 0;   ///< Attempts in a row at a validation that did not finish a batch.
  Json val_details;              ///< Details of the last validation, such as metrics by class.
  /// Rank 0's time by activity, such as "computing" or "saving", summed over all resumes.
  std::map<std::string, double> seconds;
  Json best_val;  ///< The metrics and details of the validation that `best` is from; null if they are not known.
  int64_t validations_since_best = 0;
  double seconds_to_best = 0;  ///< The sum of `seconds` after the validation that `best` is from.
  /// The hash of each file that the run started from, by its setting. It is null if release 089d0d6 began the run.
  Json starting_files;
  int64_t epoch = 0;  ///< The epoch of the last step, counted from 1. It is 0 in checkpoints of release 089d0d6.
  std::vector<double> epoch_terms;  ///< Like `unlogged_terms`, for the steps since the last end of an epoch.
  int64_t epoch_steps = 0;
  std::string all_reduce;  ///< The run's all_reduce_method(). It is empty until the run has one.
};

/// Thrown for a valid checkpoint whose format version is newer than this program reads.
class NewerCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

/// One safetensors file; docs/formats.md describes it.
struct Checkpoint {
  NamedTensors model;
  NamedTensors optimizer;
  std::string settings;  ///< The resolved settings, as YAML.
  RunState state;
  std::string graph;  ///< An exported model without its weights. It is empty for any other model.

  /// Replaces the file atomically, and syncs it to the disk.
  void write(const Path& path) const;

  /// Checks the version and the checksum. Errors are InputErrors that name the file.
  static Checkpoint read(const Path& path);
  static Checkpoint parse(std::string bytes, const std::string& where);
  /// Collective: rank 0 reads the file and broadcasts it.
  static Checkpoint read(const Path& path, Communicator& comm);
};

/// Stores Checkpoint::graph in the metadata of a safetensors file, unless it is empty.
void store_graph(const std::string& graph, std::map<std::string, std::string>& metadata);
/// Returns the graph that store_graph() has stored, or an empty string. Errors are InputErrors that begin with `where`.
std::string stored_graph(const std::map<std::string, std::string>& metadata, const std::string& where);

/// The `weights_hash` of summary.json: a hash of every bit of the model's parameters and buffers.
std::string weights_hash(const NamedTensors& model);

}  // namespace lockstep
