#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/data/split_sources.h"
#include "lib/families/classification/import/image_files.h"
#include "lib/families/classification/import/importers.h"
#include "lib/families/classification/import/naming.h"
#include "lib/formats/line_reader.h"

namespace lockstep::classification {
namespace {

struct Columns {
  size_t path = 0;
  size_t label = 1;
};

/// Finds the path and label columns by their usual names. Without such names they are the first two columns.
Columns columns_in(std::string_view heading) {
  for (const char separator : {'\t', ',', ';'}) {
    const std::vector<std::string> names = split_fields(to_lower(heading), separator);
    const auto find = [&](std::initializer_list<std::string_view> usual) -> size_t {
      return std::ranges::find_first_of(names, usual) - names.begin();
    };
    const Columns found{find({"path", "file", "filename", "filepath", "image"}), find({"label", "class", "target"})};
    if (std::max(found.path, found.label) < names.size()) return found;
  }
  return {};
}

/// Reads the given columns, or else "PATH LABEL", where the path may hold spaces.
std::optional<LabelledFile> parse_line(std::string_view line, Columns columns) {
  for (const char separator : {'\t', ',', ';'}) {
    const std::vector<std::string> fields = split_fields(line, separator);
    if (fields.size() <= std::max(columns.path, columns.label) || fields[columns.path].empty()) continue;
    if (const auto label = parse_integer(fields[columns.label])) return LabelledFile{fields[columns.path], *label};
  }
  const size_t gap = line.find_last_of(" \t");
  if (gap == std::string_view::npos) return std::nullopt;
  const auto label = parse_integer(line.substr(gap + 1));
  return label ? std::optional(LabelledFile{split_fields(line.substr(0, gap), '\n').front(), *label}) : std::nullopt;
}

// A heading is a first line such as "path,label". A first line that names a file is a row with a mistake.
bool is_heading(std::string_view line) { return line.find_first_of("./\\0123456789") == std::string_view::npos; }

std::vector<LabelledFile> read_list(const Path& path, const std::optional<Classes>& classes) {
  std::vector<LabelledFile> files;
  LineReader lines(path);
  Columns columns;
  for (bool first = true; lines.next(); first = false) {
    if (lines.line().find_first_not_of(",; \t") == std::string_view::npos) continue;  // A spreadsheet's empty row.
    std::optional<LabelledFile> file = parse_line(lines.line(), columns);
    if (!file && first && is_heading(lines.line())) {
      columns = columns_in(lines.line());
      continue;
    }
    if (!file) file = parse_line(lines.line(), {.path = 1, .label = 0});
    if (!file)
      bad_input("{}: expected an image's path and then a class number, but found '{}'", lines.where(), lines.line());
    check_label(file->label, classes, lines.where());
    std::ranges::replace(file->name, '\\', '/');
    files.push_back(std::move(*file));
  }
  if (files.empty()) bad_input("{} lists no images", path.string());
  return files;
}

std::map<std::string, Path> find_lists(const Path& source) {
  SplitSources lists = find_split_files(source, {".txt", ".csv", ".tsv"});
  if (lists.empty()) bad_input("{} has no train.txt, val.txt or test.txt; name a list file as SOURCE", source.string());
  return lists;
}

// ImageNet's lists are relative to ROOT/train and ROOT/val.
Path find_root(const ImportRequest& request, const Path& list, const std::string& first_name) {
  const Path root = request.option("root").value_or(list.parent_path());
  for (const Path& candidate : {root, root / list.stem()}) {
    if (exists(candidate / first_name)) return candidate;
  }
  bad_input("{}: its first image, {}, does not exist; pass --root with the folder that the paths are relative to",
            list.string(), (root / first_name).string());
}

Splits list(const ImportRequest& request) {
  const std::optional<Classes> given = given_classes(request);
  const std::map<std::string, Path> lists = find_lists(request.source);
  std::map<std::string, std::vector<LabelledFile>> files;
  Classes found;
  for (const auto& [split, path] : lists) {
    files[split] = read_list(path, given);
    found.count = std::max(found.count, std::ranges::max(files[split], {}, &LabelledFile::label).label + 1);
  }
  Splits splits;
  for (const auto& [split, path] : lists) {
    const Path root = find_root(request, path, files[split].front().name);
    splits[split] = image_file_items(root, std::move(files[split]), given.value_or(found));
  }
  return splits;
}

}  // namespace

Importer image_list_importer() {
  return {"imagelist",
          "a file of 'PATH LABEL' lines, or a folder with train.txt and val.txt",
          {{"classes", kClassesHelp},
           {"root", "Folder that the paths in a list file are relative to (default: the folder of the list file)"}},
          list};
}

}  // namespace lockstep::classification
