#pragma once

// The files of lockstep_export.save and torch.export.save. docs/own-model.md describes them and states their limits.
// Reading one runs no code from it.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lib/graph/graph.h"

namespace lockstep::graph {

/// The beginning of the keys of tensors that change in training but are not in the state dict of the user's model, such
/// as the parameters of a loss.
constexpr std::string_view kPrivatePrefix = "(private).";

struct StoredTensor {
  /// A constant is in no state dict.
  enum class Kind { parameter, buffer, constant };

  std::string key;
  Kind kind;
  at::Tensor values;  ///< Tied weights are one tensor under several keys.
};

struct ModelFile {
  /// Errors are InputErrors that do not name the file. If the weights are left out, as in `records`, each is a single
  /// zero that is expanded to its shape.
  static ModelFile parse(std::string_view bytes);
  /// Whether the bytes are an archive from torch.export. It does not check the rest.
  static bool is_exported(std::string_view bytes);
  /// Whether parse() would find a loss. It takes far less time.
  static bool has_loss(std::string_view bytes);

  Graph training;
  Graph evaluation;
  /// False for a file of torch.export.save, which has one graph. `evaluation` is then a copy of `training`.
  bool has_both_graphs = false;
  std::vector<StoredTensor> tensors;
  /// The names of the outputs besides the logits that no loss uses.
  std::vector<std::string> unused_outputs;
  /// The archive's records without the weights. zip_records() makes a file of them that parse() reads.
  std::map<std::string, std::string> records;
};

}  // namespace lockstep::graph
