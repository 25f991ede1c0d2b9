#include <algorithm>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/core/unicode.h"
#include "lib/data/naming.h"
#include "lib/families/segmentation/import/layouts.h"
#include "lib/formats/line_reader.h"

namespace lockstep::segmentation {
namespace {

/// Collects the pairs of all folders into splits.
class Collector {
 public:
  explicit Collector(const ImportRequest& request) : request_(request) {
    for (const std::string& name : split_fields(request.option("val").value_or(""), ',')) {
      if (!name.empty()) for_val_.insert(composed(name));
    }
  }

  void add(const Folders& folders, const Pairing& pairing) {
    const std::optional<SplitLists> lists = SplitLists::beside(folders);
    std::map<std::string, std::string> unseen = lists ? lists->splits : std::map<std::string, std::string>();
    std::map<std::string, std::vector<Path>> left_out;
    for (const auto& [image, mask, has_mask] : pairing.entries) {
      const Path name = image.lexically_relative(request_.source);
      std::string split = split_of(name);
      if (lists) {
        const auto listed = unseen.extract(composed(image.lexically_relative(folders.images).replace_extension()));
        if (listed.empty()) {
          left_out[has_mask ? "that no list in " + lists->folder.string() + " names"
                            : "without a mask, which no split lists"]
              .push_back(image);
          continue;
        }
        if (for_val_.empty()) split = listed.mapped();
      }
      // Both data sets keep the labels of their test images secret. Cityscapes has empty masks in their place.
      if (split == "test" && ((lists && !has_mask) || pairing.mask_suffix.starts_with("_gtFine_"))) {
        left_out["of the test split, whose labels are not published"].push_back(image);
        continue;
      }
      if (!has_mask && !request_.skips_bad)
        bad_input("{} has no mask: expected {}; --skip-bad leaves out such images", image.string(), mask.string());
      by_split_[split].push_back({image, mask, name});
    }
    for (const auto& [reason, images] : left_out) {
      const std::string line = fmt::format("skipping {} {}, such as {}", format_count(std::ssize(images), "image"),
                                           reason, images.front().string());
      reason.starts_with("that no list") ? request_.log.warn("{}", line) : request_.log.info("{}", line);
    }
    std::erase_if(unseen, [](const auto& listed) { return listed.second == "test"; });
    if (lists && !unseen.empty())
      request_.log.warn("{} lists {} that {} lacks, such as '{}'", lists->folder.string(),
                        format_count(std::ssize(unseen), "image"), folders.images.string(), unseen.begin()->first);
    if (!pairing.spare_masks.empty())
      request_.log.warn("skipping {} without an image, such as {}",
                        format_count(std::ssize(pairing.spare_masks), "mask"), pairing.spare_masks.front().string());
  }

  PairsBySplit finish() {
    for (const std::string& name : for_val_) {
      if (!met_.contains(name))
        bad_input("--val has '{}', but no image of {} is in a folder of that name", name, request_.source.string());
    }
    if (by_split_.empty()) bad_input("{} has no image with a mask to pack", request_.source.string());
    return std::move(by_split_);
  }

 private:
  std::string split_of(const Path& name) {
    std::optional<std::string> split;
    for (const Path& part : name.parent_path()) {
      if (for_val_.contains(composed(part))) {
        met_.insert(composed(part));
        return "val";
      }
      if (!split) split = split_named(without_word_for_images(part));
    }
    return split.value_or("train");
  }

  const ImportRequest& request_;
  std::set<std::string> for_val_;
  std::set<std::string> met_;
  PairsBySplit by_split_;
};

void warn_of_unpaired(const Path& source, const std::vector<Folders>& folders, Log& log) {
  std::vector<Path> left = list_files(source);
  std::erase_if(left, [&](const Path& name) {
    const auto is_in = [&](const Path& folder) { return (source / name).native().starts_with((folder / "").native()); };
    // Pascal VOC and CVAT keep masks of instances there.
    return !is_named_like_an_image(name) || std::ranges::count(name, "SegmentationObject") > 0 ||
           std::ranges::any_of(folders, [&](const Folders& each) { return is_in(each.images) || is_in(each.masks); });
  });
  if (!left.empty())
    log.warn("skipping {} in folders without masks beside them, such as {}", format_count(std::ssize(left), "image"),
             (source / left.front()).string());
}

ClassTable choose_table(const ImportRequest& request, const Folders& folders, const Pairing& pairing) {
  if (request.option("classes")) return ClassTable::from(request);
  if (const auto table = find_class_table(folders, pairing.entries.front().mask)) {
    request.log.info("taking the classes from {}", table->string());
    return ClassTable::from(request, table->string());
  }
  if (are_cityscapes_ids(pairing.mask_suffix) && !request.option("ignore")) {
    request.log.info("mapping Cityscapes' label ids to the 19 classes that its benchmark evaluates");
    return cityscapes_table();
  }
  if (are_loveda_masks(folders) && !request.option("ignore"))
    request.log.warn(
        "these look like LoveDA's masks, in which 0 means no data; pass --classes "
        "config/segmentation/loveda_classes.txt --ignore 0");
  return ClassTable::from(request);
}

Splits list(const ImportRequest& request) {
  const std::optional<std::string> masks = request.option("masks");
  std::vector<Folders> folders = masks ? std::vector{Folders{request.source, *masks}} : find_folders(request.source);
  if (masks && !is_directory(Path(*masks))) bad_input("--masks is '{}', which is not a folder", *masks);
  const bool are_beside_images = folders.empty();
  if (are_beside_images) folders.push_back({request.source, request.source});

  Collector collector(request);
  std::optional<ClassTable> table;
  for (const Folders& each : folders) {
    const Pairing pairing = pair_files(each, request.option("mask-suffix"));
    if (are_beside_images && std::ranges::none_of(pairing.entries, &Pairing::Entry::has_mask)) break;
    if (!table && !pairing.mask_suffix.empty())
      request.log.info("taking the masks whose names end in '{}'", pairing.mask_suffix);
    if (!table && !pairing.entries.empty()) table = choose_table(request, each, pairing);
    collector.add(each, pairing);
  }
  if (!table) {
    bad_input(
        "{} has no folders such as images/ and masks/, or train/ and trainannot/, with images in them, and no masks "
        "such "
        "as NAME_mask.png beside its images; name the folder of images as SOURCE, and the folder of masks with "
        "--masks, or give the masks' suffix with --mask-suffix",
        request.source.string());
  }
  PairsBySplit by_split = collector.finish();
  warn_of_unpaired(request.source, folders, request.log);
  return pair_items(std::move(by_split), *table, request);
}

}  // namespace

Importer masks_importer() {
  return {
      "masks",
      "a folder with images/ and masks/ at any depth, or with masks beside the images; Pascal VOC, Cityscapes and "
      "others as downloaded",
      {{"classes",
        "Number of classes, or a file with one class name per line; a line may also give the class's mask value or "
        "colour"},
       {"ignore",
        "Comma-separated mask values, colours or class names whose pixels are left out of the loss and the metrics"},
       {"masks",
        "For pack masks, the folder of masks when SOURCE is the folder of images; for pack hdf5, the name of the array "
        "of masks"},
       {"mask-suffix",
        "What the masks' names have in addition to their images' names, such as _mask (default: found from the names)"},
       range_flag(),
       {"val", "Comma-separated names of the folders whose images become the validation split"}},
      list};
}

}  // namespace lockstep::segmentation
