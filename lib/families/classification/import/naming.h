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

}  // namespace lockstep::classification
