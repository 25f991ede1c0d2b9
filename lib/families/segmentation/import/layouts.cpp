#include "lib/families/segmentation/import/layouts.h"

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/core/unicode.h"
#include "lib/data/naming.h"
#include "lib/formats/table.h"

namespace lockstep::segmentation {
namespace {

Path parent_of(const Path& folder) { return (folder / "").parent_path().parent_path(); }

}  // namespace

std::optional<SplitLists> SplitLists::beside(const Folders& folders) {
  SplitLists lists{parent_of(folders.masks) / "ImageSets/Segmentation"};
  if (!is_directory(lists.folder)) return std::nullopt;
  std::map<std::string, std::string> of_other_lists;
  for (const auto& entry : list_folder(lists.folder)) {
    if (to_lower(entry.path().extension().string()) != ".txt") continue;
    const std::optional<std::string> split = split_named(entry.path().stem());
    for (TableReader table(entry.path(), {}); table.next();) {
      const std::string& text = table.row().separator == ' ' ? table.row().text : table.row().fields.at(0);
      const auto [earlier, is_first] =
          (split ? lists.splits : of_other_lists).emplace(composed(text), split.value_or("train"));
      if (!is_first && earlier->second != split.value_or("train"))
        bad_input("{}: '{}' is listed for both {} and {}; remove it from one list", table.where(), text,
                  earlier->second, split.value_or("train"));
    }
  }
  // CVAT's one list is default.txt, whereas Pascal VOC's trainval.txt only repeats the others.
  if (std::ranges::none_of(lists.splits, [](const auto& listed) { return listed.second == "train"; }))
    lists.splits.merge(of_other_lists);
  return lists.splits.empty() ? std::nullopt : std::optional(std::move(lists));
}

std::optional<Path> find_class_table(const Folders& folders, const Path& first_mask) {
  for (const Path& path : {parent_of(folders.masks) / "labelmap.txt", first_mask.parent_path() / "_classes.csv"}) {
    if (is_regular_file(path)) return path;
  }
  return std::nullopt;
}

bool are_cityscapes_ids(const std::string& mask_suffix) {
  return mask_suffix == "_gtFine_labelIds" || mask_suffix == "_gtCoarse_labelIds";
}

ClassTable cityscapes_table() {
  constexpr int kLastId = 33;
  const std::vector<std::pair<int, std::string>> evaluated{
      {7, "road"},  {8, "sidewalk"},       {11, "building"},     {12, "wall"},       {13, "fence"},
      {17, "pole"}, {19, "traffic light"}, {20, "traffic sign"}, {21, "vegetation"}, {22, "terrain"},
      {23, "sky"},  {24, "person"},        {25, "rider"},        {26, "car"},        {27, "truck"},
      {28, "bus"},  {31, "train"},         {32, "motorcycle"},   {33, "bicycle"}};
  ClassTable table{.by_value = {{kIgnored, kIgnored}},
                   .advice = "Cityscapes has the ids 0 to 33; for other values, pass a table with --classes"};
  for (int id = 0; id <= kLastId; ++id) table.by_value[id] = kIgnored;
  for (const auto& [id, name] : evaluated) {
    table.by_value[id] = static_cast<uint8_t>(table.classes.count++);
    table.classes.names.push_back(name);
  }
  return table;
}

bool are_loveda_masks(const Folders& folders) {
  const std::string scene = parent_of(folders.masks).filename();
  return folders.masks.filename() == "masks_png" && (scene == "Rural" || scene == "Urban");
}

}  // namespace lockstep::segmentation
