#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/core/unicode.h"
#include "lib/data/split_sources.h"
#include "lib/families/classification/import/image_files.h"
#include "lib/families/classification/import/importers.h"
#include "lib/families/classification/import/list_file.h"
#include "lib/families/classification/import/naming.h"

namespace lockstep::classification {
namespace {

std::map<std::string, Path> find_lists(const Path& source) {
  SplitSources lists = find_split_files(source, {".txt", ".csv", ".tsv"});
  if (lists.empty()) bad_input("{} has no train.txt, val.txt or test.txt; name a list file as SOURCE", source.string());
  return lists;
}

/// Where a list's images are, and the extension that its names lack, if they lack one.
struct Place {
  Path root;
  std::string extension;

  /// Returns the image's name as the file system spells it.
  std::string name_of(const std::string& listed) const {
    const std::string name = listed + extension;
    const bool is_ascii = std::ranges::all_of(name, [](unsigned char byte) { return byte < 0x80; });
    return is_ascii || exists(root / name) ? name : in_any_spelling(root, name).lexically_relative(root).string();
  }
};

// ImageNet's lists are relative to ROOT/train and ROOT/val. Kaggle's often have names without an extension.
Place find_place(const ImportRequest& request, const Path& list, const std::vector<ListFile::Entry>& entries) {
  const Path root = request.option("root").value_or(list.parent_path());
  constexpr size_t kMostTries = 100;
  for (const ListFile::Entry& entry :
       std::span(entries).first(request.skips_bad ? std::min(entries.size(), kMostTries) : 1)) {
    for (const char* extension : {"", ".jpg", ".jpeg", ".JPEG", ".png", ".tif", ".tiff", ".bmp"}) {
      for (const Place& place : {Place{root, extension}, Place{root / list.stem(), extension}}) {
        if (is_regular_file(place.root / place.name_of(entry.image))) return place;
      }
    }
  }
  bad_input("{}: its first image, {}, does not exist; pass --root with the folder that the paths are relative to",
            list.string(), (root / entries.front().image).string());
}

Splits list(const ImportRequest& request) {
  std::optional<Classes> given = given_classes(request);
  const std::map<std::string, Path> paths = find_lists(request.source);
  std::map<std::string, ListFile> lists;
  for (const auto& [split, path] : paths) lists[split] = ListFile::read(path, request.option("columns"));
  const std::vector<std::string>& one_hot_names =
      (lists.contains("train") ? lists["train"] : lists.begin()->second).one_hot_names;
  if (!one_hot_names.empty() && (!given || given->names.empty()))
    given = Classes{std::ssize(one_hot_names), one_hot_names};

  LabelTexts labels(given, /*are_names=*/!one_hot_names.empty());
  for (const auto& [split, file] : lists) {
    for (const ListFile::Entry& entry : file.entries) labels.add(entry.label);
  }
  const Classes classes = labels.finish(request.log);
  std::map<std::string, ListedSplit> splits;
  for (const auto& [split, file] : lists) {
    std::vector<LabelledFile>& files = splits[split].files;
    for (const ListFile::Entry& entry : file.entries) {
      const std::string where = fmt::format("{}:{}", paths.at(split).string(), entry.line);
      files.push_back({entry.image, with_context(where, [&] { return labels.number_of(entry.label); })});
      check_label(files.back().label, given, where);
    }
    const Place place = find_place(request, paths.at(split), file.entries);
    splits[split].root = place.root;
    for (LabelledFile& each : files) each.name = place.name_of(each.name);
  }
  return image_file_splits(std::move(splits), classes, request);
}

}  // namespace

Importer image_list_importer() {
  return {"imagelist",
          "a table of image paths and labels, or a folder with train.txt and val.txt (or .csv)",
          {{"classes", kClassesHelp},
           {"columns",
            "PATHS,LABELS: the names or numbers of a table's columns of image paths and of labels (default: found from "
            "the heading and the values)"},
           range_flag(),
           {"root", "Folder that the paths in a list file are relative to (default: the folder of the list file)"}},
          list};
}

}  // namespace lockstep::classification
