#pragma once

// Reads chosen variables of a user's file as frames: the channels of one sample at one time, on one grid.

#include "data_hdf5/grids/axes.h"

namespace lockstep::grids {

struct Choice {
  std::vector<std::string> names;  ///< The inputs, and then the targets.
  size_t inputs = 0;
  GivenAxes axes;
  bool needs_time = false;
  bool needs_grid = true;
};

struct Variable {
  std::string name;  ///< As it was chosen.
  CfVariable stored;
  std::string layout;

  bool has(char letter) const { return layout.find(letter) != std::string::npos; }
  bool is_field() const { return std::ranges::any_of(layout, is_grid_axis); }
  /// It is 1 if the variable lacks that axis.
  int64_t extent(char letter) const { return has(letter) ? stored.shape[layout.find(letter)] : 1; }
  Shape channel_shape() const;
  int64_t channels() const { return count_elements(channel_shape()); }
};

/// The chosen variables of one group of a file. A variable that lacks an axis is repeated along it.
class Block {
 public:
  /// `group` is empty or ends in a slash. `arrays` are the chosen variables' names in the file.
  Block(const UserHdf5File& file, std::string group, const std::vector<std::string>& arrays, const Choice& choice);

  /// Writes [channels, grid...] to `out`, or only [channels] if the variable is no field and `on_grid` is false.
  void read(const Variable& variable, int64_t sample, int64_t step, float* out, bool on_grid = true) const;
  /// The array that is the netCDF dimension of an axis, or an empty text.
  std::string dimension(char letter) const;

  std::string group;
  std::vector<Variable> variables;
  bool is_guessed = false;
  int64_t samples = 1;
  int64_t steps = 1;
  std::string grid_letters;  ///< In the order of `grid`.
  Shape grid;
  std::vector<bool> is_periodic;
  PlainCoordinates plain;

  std::optional<CfVariable> time;
  /// One for each step, or none. They are seconds from a common origin if `has_dates`, and otherwise as stored.
  std::vector<double> times;
  bool has_dates = false;
  std::vector<float> latitudes;
  int64_t latitude_axis = -1;

 private:
  int64_t common_extent(char letter) const;
  void read_times(const UserHdf5File& file);
  void read_grid_coordinates(const UserHdf5File& file);
};

/// A file has one block, or one for each group if several groups hold the variables, as in PDEBench.
struct GridFile {
  GridFile(const Path& path, const Choice& choice);

  std::unique_ptr<UserHdf5File> file;
  std::vector<Block> blocks;
};

/// Opens a netCDF-4 or HDF5 file. The arrays that are read share about 128 MiB of cache if there are `arrays` of them.
std::unique_ptr<UserHdf5File> open_arrays(const Path& path, size_t arrays);
/// The names of the file's arrays of numbers, without its dimensions.
std::vector<std::string> list_variables(const UserHdf5File& file);

/// Copies an array of `size` whose elements lie `strides` apart into C order, and returns the end of the copy. A stride
/// of 0 repeats the elements.
float* copy_strided(const float* from, std::span<const int64_t> size, std::span<const int64_t> strides, float* to);

/// The median of the positive differences between neighbours, or 0 if there are none.
double usual_interval(std::span<const double> times);
/// Whether two times are about `interval` apart, as months of different lengths are.
bool follows_evenly(double earlier, double later, double interval);

}  // namespace lockstep::grids
