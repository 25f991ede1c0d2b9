#include <algorithm>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/data/naming.h"
#include "lib/families/segmentation/import/pairs.h"
#include "lib/formats/line_reader.h"

namespace lockstep::segmentation {
namespace {

using Words = std::initializer_list<std::string_view>;
const Words kImageWords = {"images", "image", "imgs", "img", "img_dir", "jpegimages"};
const Words kMaskWords = {"masks",      "mask",  "msk",     "labels", "label", "annotations",
                          "annotation", "annot", "ann_dir", "ann",    "gt",    "segmentationclass"};

/// Removes one of `words`, and a separator before it, from the end of a name. Returns nothing if none is there.
std::optional<std::string> without_ending(const std::string& name, Words words) {
  const std::string lower = to_lower(name);
  for (const std::string_view word : words) {
    if (!lower.ends_with(word)) continue;
    std::string rest = name.substr(0, name.size() - word.size());
    if (!rest.empty() && std::string_view("_-. ").find(rest.back()) != std::string_view::npos) rest.pop_back();
    return rest;
  }
  return std::nullopt;
}

/// Whether two folders beside each other go together, as images/ and masks/, or train/ and trainannot/ do.
bool go_together(const std::string& images, const std::string& masks) {
  const std::optional<std::string> rest = without_ending(masks, kMaskWords);
  return rest && (rest == images || rest == without_ending(images, kImageWords));
}

struct Folders {
  Path images;
  Path masks;
};

void find_folders(const Path& folder, std::vector<Folders>& found) {
  std::set<std::string> names;
  for (const auto& entry : list_folder(folder)) {
    if (entry.is_directory()) names.insert(entry.path().filename());
  }
  const auto holds_images = [&](const std::string& name) {
    return std::ranges::any_of(list_files(folder / name), is_named_like_an_image);
  };
  std::set<std::string> unpaired = names;
  for (const std::string& images : names) {
    for (const std::string& masks : names) {
      if (!go_together(images, masks) || !holds_images(masks)) continue;
      if (!found.empty() && found.back().images == folder / images) {
        bad_input(
            "{} could have its masks in {} or in {}; name the image folder as SOURCE, and one of the mask folders with "
            "--masks",
            (folder / images).string(), found.back().masks.filename().string(), masks);
      }
      found.push_back({folder / images, folder / masks});
      unpaired.erase(images);
      unpaired.erase(masks);
    }
  }
  for (const std::string& name : unpaired) find_folders(folder / name, found);
}

/// Returns the image files, keyed by their relative paths without the extension.
std::map<Path, Path> images_in(const Path& folder) {
  std::map<Path, Path> files;
  for (const Path& name : list_files(folder)) {
    if (!is_named_like_an_image(name)) continue;
    if (const auto [earlier, is_first] = files.emplace(Path(name).replace_extension(), folder / name); !is_first) {
      bad_input("{} and {} have the same name, so the pairing of images and masks is ambiguous; rename or remove one",
                earlier->second.string(), (folder / name).string());
    }
  }
  return files;
}

std::vector<Pair> pair_files(const Folders& folders, const Path& source, Log& log) {
  const std::map<Path, Path> images = images_in(folders.images);
  std::map<Path, Path> masks;
  for (const auto& [name, path] : images_in(folders.masks)) {
    const auto shorter = without_ending(name, {"_mask", "-mask", "_label", "_gt", "_l"});
    if (!images.contains(name) && shorter) {
      masks.emplace(*shorter, path);
    } else {
      masks[name] = path;
    }
  }
  std::vector<Pair> pairs;
  for (const auto& [name, path] : images) {
    const auto mask = masks.extract(name);
    if (mask.empty())
      bad_input("{} has no mask: expected {}.png or .tif", path.string(), (folders.masks / name).string());
    pairs.push_back({path, mask.mapped(), path.lexically_relative(source)});
  }
  if (!masks.empty())
    log.warn("skipping {} without an image, such as {}", format_count(std::ssize(masks), "mask"),
             masks.begin()->second.string());
  return pairs;
}

std::string split_of(const Path& name, const std::set<std::string>& for_val, std::set<std::string>& met) {
  std::optional<std::string> split;
  for (const Path& part : name.parent_path()) {
    if (for_val.contains(part)) {
      met.insert(part);
      return "val";
    }
    if (!split) split = split_named(without_ending(part, kImageWords).value_or(part));
  }
  return split.value_or("train");
}

void warn_of_unpaired(const Path& source, const std::vector<Folders>& folders, Log& log) {
  std::vector<Path> left = list_files(source);
  std::erase_if(left, [&](const Path& name) {
    const auto is_in = [&](const Path& folder) { return (source / name).native().starts_with((folder / "").native()); };
    return !is_named_like_an_image(name) ||
           std::ranges::any_of(folders, [&](const Folders& each) { return is_in(each.images) || is_in(each.masks); });
  });
  if (!left.empty())
    log.warn("skipping {} in folders without masks beside them, such as {}", format_count(std::ssize(left), "image"),
             (source / left.front()).string());
}

Splits list(const ImportRequest& request) {
  const ClassTable table = ClassTable::from(request);
  std::vector<Folders> folders;
  if (const auto masks = request.option("masks")) {
    folders.push_back({request.source, *masks});
  } else {
    find_folders(request.source, folders);
  }
  std::set<std::string> for_val;
  for (const std::string& name : split_fields(request.option("val").value_or(""), ',')) {
    if (!name.empty()) for_val.insert(name);
  }

  std::map<std::string, std::vector<Pair>> by_split;
  std::set<std::string> met;
  for (const Folders& each : folders) {
    for (const Pair& pair : pair_files(each, request.source, request.log))
      by_split[split_of(pair.name, for_val, met)].push_back(pair);
  }
  if (by_split.empty()) {
    bad_input(
        "{} has no folders such as images/ and masks/, or train/ and trainannot/, with images in them; name the folder "
        "of images as SOURCE, and the folder of masks with --masks",
        request.source.string());
  }
  for (const std::string& name : for_val) {
    if (!met.contains(name))
      bad_input("--val has '{}', but no image of {} is in a folder of that name", name, request.source.string());
  }
  warn_of_unpaired(request.source, folders, request.log);
  return pair_items(std::move(by_split), table);
}

}  // namespace

Importer masks_importer() {
  return {
      "masks",
      "a folder with images/ and masks/, or train/ and trainannot/, at any depth",
      {{"classes",
        "Number of classes, or a file with one class name per line; a line may also give the class's mask value or "
        "colour"},
       {"ignore",
        "Comma-separated mask values, colours or class names whose pixels are left out of the loss and the metrics"},
       {"masks",
        "For pack masks, the folder of masks when SOURCE is the folder of images; for pack hdf5, the name of the array "
        "of masks"},
       {"val", "Comma-separated names of the folders whose images become the validation split"}},
      list};
}

}  // namespace lockstep::segmentation
