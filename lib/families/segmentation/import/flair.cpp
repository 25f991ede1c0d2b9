// FLAIR #1 (IGN France): aerial GeoTIFFs of five bands, with masks of the values 1 to 19.

#include <algorithm>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/data/naming.h"
#include "lib/data/split_sources.h"
#include "lib/families/segmentation/import/pairs.h"
#include "lib/formats/table.h"

namespace lockstep::segmentation {
namespace {

constexpr std::array kNames{"unused",
                            "building",
                            "pervious surface",
                            "impervious surface",
                            "bare soil",
                            "water",
                            "coniferous",
                            "deciduous",
                            "brushwood",
                            "vineyard",
                            "herbaceous vegetation",
                            "agricultural land",
                            "plowed land",
                            "swimming pool",
                            "snow",
                            "clear cut",
                            "mixed",
                            "ligneous",
                            "greenhouse",
                            "other"};

ClassTable table_for(const std::string& mapping) {
  ClassTable table{.by_value = {{kIgnored, kIgnored}}, .advice = "FLAIR's masks have the values 1 to 19"};
  for (int value = 0; value < std::ssize(kNames); ++value) table.by_value[value] = kIgnored;
  const auto keep = [&](int first, int last) {
    for (int value = first; value <= last; ++value) {
      table.by_value[value] = static_cast<uint8_t>(table.classes.count++);
      table.classes.names.emplace_back(kNames[value]);
    }
  };
  if (mapping == "shifted") {
    keep(1, 15);
  } else if (mapping == "unshifted") {
    keep(0, 14);
  } else if (mapping == "ign15") {
    keep(1, 14);
    keep(18, 18);
  } else if (mapping == "challenge13") {
    keep(1, 12);
    keep(19, 19);
    for (int value = 13; value < 19; ++value) table.by_value[value] = table.by_value[19];
  } else {
    bad_input("--mapping is '{}', but must be one of shifted, unshifted, ign15, challenge13", mapping);
  }
  return table;
}

/// Finds the split among the words of a name such as flair-1-paths-train.csv.
std::optional<std::string> split_in_name(std::string name) {
  std::ranges::replace_if(name, [](unsigned char letter) { return std::isalpha(letter) == 0; }, ' ');
  std::optional<std::string> split;
  for (const std::string& word : split_fields(name, ' ')) split = split_named(word) ? split_named(word) : split;
  return split;
}

/// The published lists have the paths of their makers' disks, so leading folders are dropped until the file is there.
Path locate(std::string text, const std::vector<Path>& roots, const std::string& where) {
  std::ranges::replace(text, '\\', '/');
  for (size_t start = 0;; ++start) {
    for (const Path& root : roots) {
      if (const Path path = root / text.substr(start); is_regular_file(path)) return path;
    }
    start = text.find('/', start);
    if (start == std::string::npos)
      bad_input("{}: {} does not exist; pass --root with the folder that holds FLAIR's images and masks", where, text);
  }
}

bool is_mask(std::string_view path) { return path.substr(path.find_last_of("/\\") + 1).starts_with("MSK_"); }

std::vector<Pair> read_list(const Path& list, const ImportRequest& request) {
  const auto root = request.option("root");
  const std::vector<Path> roots =
      root ? std::vector<Path>{*root} : std::vector{list.parent_path(), list.parent_path() / "..", Path()};
  std::vector<Pair> pairs;
  const auto names_an_image = [](const TableReader::Row& row) {
    return std::ranges::any_of(row.fields, is_named_like_an_image);
  };
  for (TableReader lines(list, {names_an_image}); lines.next();) {
    const std::string& line = lines.row().text;
    std::vector<std::string> fields = lines.row().fields;
    if (fields.size() < 2 || fields[0].empty() || fields[1].empty())
      bad_input("{}: expected the paths of an image and of its mask, but found '{}'", lines.where(), line);
    if (is_mask(fields[0])) std::swap(fields[0], fields[1]);
    if (is_mask(fields[0])) bad_input("{}: both paths are masks; expected an image and its mask", lines.where());
    const Path image = locate(fields[0], roots, lines.where());
    pairs.push_back({image, locate(fields[1], roots, lines.where()), image.filename()});
  }
  if (pairs.empty()) bad_input("{} lists no images", list.string());
  return pairs;
}

std::map<std::string, Path> find_lists(const Path& source) {
  if (!is_directory(source)) return {{split_in_name(source.stem()).value_or("train"), source}};
  std::map<std::string, Path> lists;
  for (const auto& entry : list_folder(source)) {
    const auto split = split_in_name(entry.path().stem());
    if (split && to_lower(entry.path().extension().string()) == ".csv") add_split_source(lists, *split, entry.path());
  }
  return lists;
}

// FLAIR is split by geographic domain, never by patch, because neighbouring patches are very similar.
std::string split_by_domain(const Path& path) {
  static const std::set<std::string> of_val = {"D004", "D014", "D029", "D031", "D058", "D066", "D067", "D070"};
  static const std::set<std::string> of_test = {"D012", "D022", "D026", "D064", "D068",
                                                "D071", "D075", "D076", "D083", "D085"};
  const std::string domain = absolute(path).parent_path().parent_path().parent_path().filename().string().substr(0, 4);
  return of_val.contains(domain) ? "val" : of_test.contains(domain) ? "test" : "train";
}

PairsBySplit walk_tree(const Path& source, bool skips_bad) {
  std::map<std::string, Path> images;
  std::map<std::string, Path> masks;
  for (const Path& name : list_files(source)) {
    const std::string stem = name.stem();
    if (!is_named_like_an_image(name) || !(stem.starts_with("IMG_") || stem.starts_with("MSK_"))) continue;
    const auto [earlier, is_first] = (stem.starts_with("IMG_") ? images : masks).emplace(stem.substr(4), source / name);
    if (!is_first)
      bad_input("{} and {} have the same patch number", earlier->second.string(), (source / name).string());
  }
  if (images.empty())
    bad_input("{} has neither a train.csv nor files such as D004_2021/Z10_AU/img/IMG_000826.tif", source.string());
  PairsBySplit by_split;
  for (const auto& [number, image] : images) {
    if (!masks.contains(number) && !skips_bad)
      bad_input("{} has no mask: there is no MSK_{}.tif under {}", image.string(), number, source.string());
    by_split[split_by_domain(image)].push_back(
        {image, masks.contains(number) ? masks[number] : Path("MSK_" + number + ".tif"), image.filename()});
  }
  return by_split;
}

Splits list(const ImportRequest& request) {
  const ClassTable table = table_for(request.option("mapping").value_or("shifted"));
  PairsBySplit by_split;
  for (const auto& [split, path] : find_lists(request.source)) by_split[split] = read_list(path, request);
  return pair_items(by_split.empty() ? walk_tree(request.source, request.skips_bad) : std::move(by_split), table,
                    request);
}

}  // namespace

Importer flair_importer() {
  return {
      "flair",
      "FLAIR #1: the folder that holds its images and labels, a CSV of image and mask paths, or a folder of such CSVs",
      {{"mapping", "How FLAIR's mask values map to classes: shifted (default), unshifted, ign15 or challenge13"},
       {"root", "Folder that the paths in a list file are relative to (default: the folder of the list file)"}},
      list};
}

}  // namespace lockstep::segmentation
