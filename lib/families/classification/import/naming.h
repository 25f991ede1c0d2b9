#pragma once

// What the importers share: how classes and splits get their names.

#include <optional>
#include <string>

#include "lib/data/importer.h"
#include "lib/families/classification/records.h"

namespace lockstep::classification {

constexpr const char* kClassesHelp = "The number of classes, or a file with one name a line";

/// Those of --classes, or else those of the training split that is being added to.
std::optional<Classes> given_classes(const ImportRequest& request);

/// Throws an InputError that begins with `where` if the label does not fit the classes.
void check_label(int64_t label, const std::optional<Classes>& classes, const std::string& where);

/// "train", "val" or "test" for the usual names of such folders and lists, in any letter case.
std::optional<std::string> split_named(const std::string& name);

/// Without hidden entries, sorted by name.
std::vector<std::filesystem::directory_entry> list_folder(const Path& folder);

}  // namespace lockstep::classification
