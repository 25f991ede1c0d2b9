#pragma once

// How the classification importers get the number and names of the classes.

#include <optional>
#include <string>

#include "lib/data/importer.h"
#include "lib/data/naming.h"
#include "lib/families/classification/records.h"

namespace lockstep::classification {

constexpr const char* kClassesHelp =
    "Number of classes, or a file with one class name per line; for segmentation, a line may also give the class's "
    "mask value or colour";

/// Reads a file with one class name per line.
std::vector<std::string> read_class_names(const Path& path);

/// Returns the classes that --classes gives, or else those of the training split that is being added to, if any.
std::optional<Classes> given_classes(const ImportRequest& request);

/// Throws an InputError that begins with `where` if the label does not fit the classes.
void check_label(int64_t label, const std::optional<Classes>& classes, const std::string& where);

/// Turns labels that are given as text into class numbers. The labels of all splits are added first.
class LabelTexts {
 public:
  /// With `are_names`, even labels that look like numbers are names.
  explicit LabelTexts(std::optional<Classes> given, bool are_names = false)
      : given_(std::move(given)), are_names_(are_names) {}

  void add(const std::string& text);
  /// If most labels are whole numbers, they are class numbers. Otherwise they are names, which are numbered in the
  /// order of the given names, or else in sorted order.
  Classes finish(Log& log);
  /// Throws an InputError without a place if the label has no class.
  int64_t number_of(const std::string& text) const;

 private:
  std::optional<Classes> given_;
  bool are_names_;
  std::map<std::string, int64_t> counts_;
  std::map<std::string, int64_t> numbers_;  // Empty if the labels are class numbers.
};

/// Warns if names such as 1, 2 and 10 have been sorted as text, or if two differ only in letter case.
void warn_of_doubtful_names(const std::vector<std::string>& names, Log& log);

}  // namespace lockstep::classification
