// Parses the importers' flag --classes, which gives the number of classes or names a file with one class on each line.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/formats/raster.h"

namespace lockstep {

/// One line of a class file.
struct ClassLine {
  std::string name;
  std::optional<int64_t> value;  ///< The value that the class has in masks.
  std::optional<Colour> colour;  ///< The colour that the class has in masks.
};

struct ClassList {
  int64_t count = 0;
  std::vector<ClassLine> lines;  ///< Empty if --classes is a number.
};

/// What an importer accepts for --classes.
struct ClassListRules {
  int64_t fewest = 1;
  int64_t most = 0;
  /// If true, a line may have columns for a mask value and a colour, and the file may have a heading. If false, the
  /// whole line is the name, so that a name such as "tench, Tinca tinca" keeps its comma.
  bool has_mask_columns = false;
};

/// `text` is the flag's value. Throws an InputError that names the file and line, or the limits on the count.
ClassList parse_class_list(const std::string& text, const ClassListRules& rules);

/// Reads a class file without mask columns: each line is one name.
std::vector<std::string> read_class_name_lines(const Path& path);

/// Parses a colour such as "#3C1098". Returns nothing for any other text.
std::optional<Colour> parse_hex_colour(std::string_view text);

}  // namespace lockstep
