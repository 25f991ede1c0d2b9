#pragma once

// What `trainer predict` needs from a family in order to read ahead, to batch, to take packed splits and to write one
// table. Listing the inputs, sharing them among ranks and continuing an interrupted command are done in lib/predict/.

#include <any>
#include <optional>
#include <string_view>

#include "lib/family/family.h"

namespace lockstep {

/// One sample to predict: either files, or a sample of a packed split.
struct PredictionSample {
  std::string name;  ///< For messages and tables.
  std::vector<Path> inputs;
  const Reader* split = nullptr;
  int64_t index = 0;          ///< In `split`.
  std::vector<Path> outputs;  ///< Empty if the results go into a table.
  std::any loaded;            ///< What Predictor::read() returned.

  /// The output after the first whose name has this ending, if there is one.
  std::optional<Path> further_output(std::string_view ending) const;
};

/// A sample's part of a table.
struct TableRecord {
  std::string_view name;
  std::string_view bytes;
};

/// It predicts with whatever models the Ensemble that it was made from holds at the time of a call.
class Predictor {
 public:
  virtual ~Predictor() = default;

  /// Returns no files if the family cannot read this kind of input.
  virtual PredictionFiles files(const Path& input) const = 0;
  /// The names of the outputs of a packed sample. `name` is the sample's name without folders.
  virtual std::vector<std::string> outputs_of_packed(const Path& name) const;

  /// If the family can write a table with this extension, which is in lower case, it will do so and returns true.
  virtual bool choose_table(const std::string& /*extension*/) { return false; }
  /// Is called on rank 0 with the records of all samples in order. It must write the file atomically.
  virtual void write_table(const Path& /*path*/, std::span<const TableRecord> /*records*/) const {}

  /// Whether predict() should get validate.batch samples at a time, and not one.
  virtual bool takes_batches() const { return false; }
  /// Does the work that needs no model. Several loader threads call it at once. A bad input is an InputError.
  virtual std::any read(const PredictionSample& /*sample*/) const { return {}; }
  /// Runs on the main thread, under autocast and without gradients. For each sample, it writes the outputs atomically
  /// and returns a line for the log, or else returns the bytes of its TableRecord.
  virtual std::vector<std::string> predict(std::span<const PredictionSample> samples) const = 0;

  /// Anything besides the weights and the settings on which the results depend.
  virtual std::string identity() const { return ""; }
  /// Says how predicting could need less memory.
  virtual std::string memory_advice() const { return "give each rank more memory"; }

  /// Reads and predicts one sample, as a family's predict() must.
  std::string predict_files(std::span<const Path> inputs, std::span<const Path> outputs) const;
};

/// Declares the setting predict.pictures.
void declare_pictures(Schema& schema, bool& pictures);

/// Returns the logarithm of the mean of the probabilities, along `class_axis`. A single tensor is returned as it is.
at::Tensor average_as_probabilities(const std::vector<at::Tensor>& logits, int64_t class_axis);

}  // namespace lockstep
