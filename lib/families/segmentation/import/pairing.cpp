#include "lib/families/segmentation/import/pairing.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/core/unicode.h"
#include "lib/data/naming.h"
#include "lib/formats/raster.h"

namespace lockstep::segmentation {
namespace {

using Words = std::initializer_list<std::string_view>;
// A word comes before any shorter word that it ends with.
const Words kImageWords = {"jpegimages", "leftimg8bit", "images_png", "images", "image", "imgs", "img", "img_dir"};
const Words kMaskWords = {"masks",      "mask",     "msk",     "labels", "label", "annotations",
                          "annotation", "annot",    "ann_dir", "ann",    "gt",    "segmentationclass",
                          "gtfine",     "masks_png"};
const Words kUsualMaskSuffixes = {"_mask", "-mask", "_label", "_gt", "_l"};
constexpr std::string_view kSeparators = "_-. ";

/// Removes one of `words`, and a separator before it, from the end of a name. Returns nothing if none is there.
std::optional<std::string> without_ending(const std::string& name, Words words) {
  const std::string lower = to_lower(name);
  for (const std::string_view word : words) {
    if (!lower.ends_with(word)) continue;
    std::string rest = name.substr(0, name.size() - word.size());
    if (!rest.empty() && kSeparators.find(rest.back()) != std::string_view::npos) rest.pop_back();
    return rest;
  }
  return std::nullopt;
}

bool go_together(const std::string& images, const std::string& masks) {
  const std::optional<std::string> rest = without_ending(masks, kMaskWords);
  return rest && (rest == images || rest == without_ending(images, kImageWords));
}

void add_folders(const Path& folder, std::vector<Folders>& found) {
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
  for (const std::string& name : unpaired) add_folders(folder / name, found);
}

/// Image files by their stems, which are their relative paths without the extension, in Unicode's form C.
using Files = std::map<Path, Path>;

Path stem_of(const Path& name) { return composed(Path(name).replace_extension()); }

void add_file(Files& files, const Path& stem, const Path& path) {
  if (const auto [earlier, is_first] = files.emplace(stem, path); !is_first) {
    bad_input("{} and {} have the same name, so the pairing of images and masks is ambiguous; rename or remove one",
              earlier->second.string(), path.string());
  }
}

std::vector<Path> image_names_in(const Path& folder) {
  std::vector<Path> names = list_files(folder);
  std::erase_if(names, std::not_fn(is_named_like_an_image));
  return names;
}

Files files_in(const Path& folder) {
  Files files;
  for (const Path& name : image_names_in(folder)) add_file(files, stem_of(name), folder / name);
  return files;
}

/// Returns the endings of a stem that could be a suffix, the empty one first. A suffix begins with a separator, or with
/// the letter that follows a number.
std::vector<std::string> endings_of(const Path& stem) {
  const std::string name = stem.filename();
  std::vector<std::string> endings{""};
  for (size_t i = name.size() - 1; i > 0 && i < name.size(); --i) {
    const bool follows_number = std::isdigit(static_cast<unsigned char>(name[i - 1])) != 0 &&
                                std::isalpha(static_cast<unsigned char>(name[i])) != 0;
    if (follows_number || kSeparators.find(name[i]) != std::string_view::npos) endings.push_back(name.substr(i));
  }
  return endings;
}

std::string without(const Path& stem, const std::string& suffix) {
  return stem.native().substr(0, stem.native().size() - suffix.size());
}

struct Suffixes {
  std::string of_images;
  std::string of_masks;
};

/// Cityscapes has several kinds of mask for each image.
std::string choose_among(const std::vector<std::string>& suffixes, const Path& folder) {
  if (suffixes.size() == 1) return suffixes.front();
  for (const Words words : {Words{"labeltrainids"}, Words{"labelids"}, kMaskWords}) {
    const auto fits = [&](const std::string& suffix) { return without_ending(suffix, words).has_value(); };
    if (std::ranges::count_if(suffixes, fits) == 1) return *std::ranges::find_if(suffixes, fits);
  }
  bad_input("the masks in {} could be the files that end in '{}'; choose one suffix with --mask-suffix",
            folder.string(), fmt::join(suffixes, "' or in '"));
}

/// Returns the suffixes that give the most images a mask, if they give more than `to_beat`.
std::optional<Suffixes> find_suffixes(const Files& images, const Files& masks, const Folders& folders,
                                      const std::optional<std::string>& wanted, int64_t to_beat) {
  std::optional<std::string> of_images;
  std::vector<std::string> of_masks;
  const bool are_the_same_files = &images == &masks;
  for (const std::string& ending : images.empty() ? std::vector<std::string>() : endings_of(images.begin()->first)) {
    if (!std::ranges::all_of(images, [&](const auto& image) { return image.first.native().ends_with(ending); })) break;
    std::map<std::string, int64_t> matches;
    for (const auto& [stem, path] : masks) {
      for (const std::string& suffix : wanted ? std::vector{*wanted} : endings_of(stem)) {
        if (stem.native().ends_with(suffix) && images.contains(without(stem, suffix) + ending) &&
            !(are_the_same_files && suffix == ending))
          ++matches[suffix];
      }
    }
    for (const auto& [suffix, count] : matches) {
      if (count > to_beat)
        std::tie(to_beat, of_images, of_masks) = std::tuple(count, ending, std::vector<std::string>());
      if (count == to_beat && of_images == ending) of_masks.push_back(suffix);
    }
  }
  return of_images ? std::optional(Suffixes{*of_images, choose_among(of_masks, folders.masks)}) : std::nullopt;
}

/// Divides the files of one folder into images and masks.
std::pair<Files, Files> tell_apart(const Folders& folders, const std::optional<std::string>& wanted) {
  const std::vector<Path> names = image_names_in(folders.images);
  Files all;
  std::set<Path> with_two_files;
  for (const Path& name : names) {
    if (!all.emplace(stem_of(name), name).second) with_two_files.insert(stem_of(name));
  }
  std::optional<std::string> suffix = wanted;
  const auto has_usual_suffix = [](const Path& name) {
    return without_ending(stem_of(name), {"_mask", "-mask", "_label", "_gt", "_seg", "_segmentation", "_annotation"})
        .has_value();
  };
  const bool some_have_a_usual_suffix = std::ranges::any_of(names, has_usual_suffix);
  if (!suffix && !some_have_a_usual_suffix) {
    // Fewer matches than this are chance, as between photo.png and photo_2.png.
    if (const auto found = find_suffixes(all, all, folders, std::nullopt, std::ssize(all) / 3))
      suffix = found->of_masks;
  }
  const auto is_mask = [&](const Path& name) {
    if (suffix) return stem_of(name).native().ends_with(*suffix);
    if (some_have_a_usual_suffix) return has_usual_suffix(name);
    return with_two_files.contains(stem_of(name)) && to_lower(name.extension().string()) == ".png";
  };
  std::pair<Files, Files> images_and_masks;
  for (const Path& name : names)
    add_file(is_mask(name) ? images_and_masks.second : images_and_masks.first, stem_of(name), folders.images / name);
  return images_and_masks;
}

/// Keys each mask by the stem of its image, which may lack one of the usual suffixes.
Files by_usual_names(const Files& images, const Files& masks) {
  Files keyed;
  for (const auto& [stem, path] : masks) {
    if (const auto shorter = without_ending(stem, kUsualMaskSuffixes); !images.contains(stem) && shorter) {
      keyed.emplace(*shorter, path);
    } else {
      keyed[stem] = path;
    }
  }
  return keyed;
}

}  // namespace

std::vector<Folders> find_folders(const Path& source) {
  std::vector<Folders> found;
  add_folders(source, found);
  return found;
}

std::string without_word_for_images(const std::string& name) {
  return without_ending(name, kImageWords).value_or(name);
}

Pairing pair_files(const Folders& folders, const std::optional<std::string>& mask_suffix) {
  const auto [images, masks] = equivalent(folders.images, folders.masks)
                                   ? tell_apart(folders, mask_suffix)
                                   : std::pair(files_in(folders.images), files_in(folders.masks));
  Files keyed = mask_suffix ? Files() : by_usual_names(images, masks);
  Suffixes suffixes{.of_masks = mask_suffix.value_or("")};
  const auto paired = std::ranges::count_if(images, [&](const auto& image) { return keyed.contains(image.first); });
  if (const auto found =
          paired < std::ssize(images) ? find_suffixes(images, masks, folders, mask_suffix, paired) : std::nullopt) {
    suffixes = *found;
    keyed.clear();
    for (const auto& [stem, path] : masks) {
      if (stem.native().ends_with(suffixes.of_masks))
        keyed.emplace(without(stem, suffixes.of_masks) + suffixes.of_images, path);
    }
  }
  Pairing pairing{.mask_suffix = suffixes.of_masks};
  for (const auto& [stem, path] : images) {
    const auto mask = keyed.extract(stem);
    const Path expected = folders.masks / (without(stem, suffixes.of_images) + suffixes.of_masks + ".png or .tif");
    pairing.entries.push_back({path, mask.empty() ? expected : mask.mapped(), !mask.empty()});
  }
  for (const auto& [stem, path] : keyed) pairing.spare_masks.push_back(path);
  return pairing;
}

}  // namespace lockstep::segmentation
