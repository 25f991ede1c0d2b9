#include <algorithm>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/core/unicode.h"
#include "lib/data/split_sources.h"
#include "lib/families/classification/import/image_files.h"
#include "lib/families/classification/import/importers.h"
#include "lib/families/classification/import/naming.h"
#include "lib/formats/raster.h"
#include "lib/formats/unread_formats.h"

namespace lockstep::classification {
namespace {

std::vector<std::string> subfolders(const Path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : list_folder(folder)) {
    if (entry.is_directory()) names.push_back(entry.path().filename());
  }
  return names;
}

std::string class_of(const Path& folder) {
  const std::string name = folder.filename();
  if (!is_utf8(name))
    bad_input("the name of the class folder {} is not UTF-8; convmv -t utf8 renames such folders", folder.string());
  return composed(name);
}

/// The source itself is the training split, unless it has folders named like splits that hold class folders.
std::map<std::string, Path> find_splits(const Path& source) {
  std::map<std::string, Path> splits;
  for (const std::string& name : subfolders(source)) {
    const auto split = split_named(name);
    if (split && !subfolders(source / name).empty()) add_split_source(splits, *split, source / name);
  }
  if (splits.empty()) splits["train"] = source;
  return splits;
}

struct Listing {
  std::vector<LabelledFile> files;
  int64_t others = 0;

  void add_class(const Path& root, const Path& relative, int64_t label) {
    for (const auto& entry : list_folder(root / relative)) {
      const Path name = relative / entry.path().filename();
      if (entry.is_directory()) {
        add_class(root, name, label);
      } else if (is_named_like_an_image(name)) {
        files.push_back({name, label});
      } else {
        note_unread_format(root / name);
        ++others;
      }
    }
  }
};

ListedSplit list_split(const Path& folder, const Classes& classes, Log& log) {
  std::map<std::string, int64_t> labels;
  for (int64_t label = 0; label < std::ssize(classes.names); ++label)
    labels.emplace(composed(classes.names[label]), label);
  Listing listing;
  for (const std::string& name : subfolders(folder)) {
    const auto label = labels.find(class_of(folder / name));
    if (label == labels.end()) {
      bad_input(
          "{}: the training data has no class '{}'; --classes lists the folders' names, and --names FILE gives them "
          "readable ones",
          (folder / name).string(), name);
    }
    const size_t before = listing.files.size();
    listing.add_class(folder, name, label->second);
    if (listing.files.size() == before) log.warn("{} holds no images", (folder / name).string());
  }
  if (listing.files.empty()) bad_input("{} has no images in class folders, such as CLASS/1.jpg", folder.string());
  listing.others += std::ranges::count_if(list_folder(folder),
                                          [](const auto& entry) { return is_named_like_an_image(entry.path()); });
  if (listing.others > 0) {
    log.info("{}: passed over {} outside the class folders or without an image extension", folder.string(),
             format_count(listing.others, "file"));
  }
  return {folder, std::move(listing.files)};
}

Splits list(const ImportRequest& request) {
  const std::map<std::string, Path> folders = find_splits(request.source);
  Classes classes = given_classes(request).value_or(Classes{});
  if (classes.names.empty()) {
    const Path& train = folders.contains("train") ? folders.at("train") : folders.begin()->second;
    for (const std::string& name : subfolders(train)) classes.names.push_back(class_of(train / name));
    classes.names.erase(std::ranges::unique(classes.names).begin(), classes.names.end());
    warn_of_doubtful_names(classes.names, request.log);
    if (classes.count > 0 && classes.count != std::ssize(classes.names)) {
      bad_input("{} has {} class folders, not {}; name the classes in order with --classes FILE",
                request.source.string(), classes.names.size(), classes.count);
    }
    classes.count = std::ssize(classes.names);
  }

  std::map<std::string, ListedSplit> splits;
  for (const auto& [name, folder] : folders) splits[name] = list_split(folder, classes, request.log);
  for (const std::string& name : subfolders(request.source)) {
    const auto is_it = [&](const auto& split) {
      return split.second == request.source || split.second.filename() == name;
    };
    if (std::ranges::none_of(folders, is_it)) {
      request.log.warn("left out {}, which is not a split with class folders", (request.source / name).string());
    }
  }
  return image_file_splits(std::move(splits), classes, request);
}

}  // namespace

Importer image_folder_importer() {
  return {"imagefolder",
          "a folder with one subfolder of images per class, or with train/, val/ and test/ that each have this layout",
          {{"classes", kClassesHelp}, range_flag()},
          list};
}

}  // namespace lockstep::classification
