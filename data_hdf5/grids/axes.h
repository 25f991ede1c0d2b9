#pragma once

// What each axis of a user's variables means. A layout has one letter for each axis: n counts samples or trajectories,
// t is time, c is channels, and x, y and z are the axes of the grid.

#include <map>
#include <span>

#include "data_hdf5/cf_variable.h"

namespace lockstep::grids {

/// The attribute in which trainer predict records a layout.
constexpr const char* kLayoutAttribute = "lockstep_axes";

inline bool is_grid_axis(char letter) { return letter >= 'x'; }

/// The layouts that the user has given, as in "ntxyc,nxyc" or "u=txy,force=xy".
class GivenAxes {
 public:
  GivenAxes() = default;
  explicit GivenAxes(const std::string& text);

  /// Returns the layout for that name, or else the one with the variable's number of axes.
  std::optional<std::string> of(const std::string& name, const CfVariable& variable) const;
  void add(const std::string& name, const std::string& layout) { by_name_[name] = layout; }

 private:
  std::map<std::string, std::string> by_name_;
  std::map<size_t, std::string> by_rank_;
};

/// The arrays of a plain HDF5 file that hold coordinates by their usual names, as in PDEBench and The Well.
struct PlainCoordinates {
  PlainCoordinates(const UserHdf5File& file, const std::string& group);

  std::string time;  ///< It is empty if there is none.
  std::vector<std::string> of_grid;
};

struct Layouts {
  std::vector<std::string> of_variables;
  bool is_guessed = false;  ///< Whether another reading of the shapes is about as likely.
};

/// `given` has a layout, or an empty text, for each variable. The first `inputs` variables are the model's inputs.
Layouts find_layouts(const UserHdf5File& file, const PlainCoordinates& coordinates,
                     std::span<const CfVariable> variables, std::vector<std::string> given, size_t inputs,
                     bool needs_time);

bool is_time(const CfVariable& coordinate);
bool is_latitude(const CfVariable& coordinate);
bool is_longitude(const CfVariable& coordinate);

/// Splits a list of names at its commas, and leaves out empty entries.
std::vector<std::string> split_names(const std::string& text);

/// The part of an array's name after its last slash.
inline std::string base_name(const std::string& name) { return name.substr(name.rfind('/') + 1); }

}  // namespace lockstep::grids
