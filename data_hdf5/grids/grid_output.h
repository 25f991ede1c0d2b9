#pragma once

// Writes frames into a file that has the coordinates and dimensions of the file that they were computed from.

#include "data_hdf5/grids/grid_file.h"
#include "data_hdf5/result_file.h"

namespace lockstep::grids {

/// The attributes with which the prediction of a series says which time steps it has.
constexpr const char* kFirstStepAttribute = "lockstep_first_step";  ///< The source's step that is the output's first.
constexpr const char* kRolloutAttribute = "lockstep_rollout";

/// What is needed to write a variable like one that was read.
struct VariableForm {
  std::string name;  ///< As it was chosen.
  std::string path;  ///< Within its block's group.
  std::string layout;
  Shape channel_shape;
  std::vector<std::string> channel_dimensions;
  Json attributes;

  static VariableForm of(const Block& block, const Variable& variable);
  /// "u" for one channel, and otherwise "u[0]", "u[1]" and so on.
  std::vector<std::string> channel_names() const;

  Json to_json() const;
  static VariableForm from_json(const Json& json);
};

class GridOutput {
 public:
  /// `source` must outlive the output.
  GridOutput(const Path& path, const UserHdf5File& source) : source_(source), out_(path) {}

  /// Adds variables for `steps` time steps of a block of the source, from `first_step` on, which may go past its end.
  void begin(const Block& block, std::span<const VariableForm> forms, int64_t first_step, int64_t steps,
             const Json& attributes);
  /// Writes the channels of all those variables, [channels, grid...] or [channels]. `step` counts from `first_step`.
  void write(int64_t sample, int64_t step, const float* frame);
  void commit() { out_.commit(); }

 private:
  struct Written {
    std::string name;
    std::string layout;
    Shape shape;
  };

  void add_dimension(const std::string& name, int64_t extent);
  void copy(const CfVariable& variable, const Shape& shape, const std::vector<double>& values,
            const std::vector<std::string>& dimensions = {});
  void add_times(const Block& block, int64_t first_step, int64_t steps);
  /// Copies coordinates such as the latitudes of a curved grid, and returns their names.
  std::string add_auxiliary_coordinates(const Block& block, bool keeps_times);

  const UserHdf5File& source_;
  Hdf5ResultFile out_;
  std::map<std::string, Shape> added_;
  std::vector<Written> variables_;
  std::string grid_letters_;
};

}  // namespace lockstep::grids
