#include "lib/families/classification/import/list_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "lib/core/error.h"
#include "lib/core/notices.h"
#include "lib/core/text.h"
#include "lib/formats/raster.h"
#include "lib/formats/table.h"

namespace lockstep::classification {
namespace {

using Row = TableReader::Row;
using Fields = TableReader::Fields;

bool is_integer(const std::string& field) { return parse_integer(field).has_value(); }

/// In "PATH LABEL" and "LABEL PATH", the path may hold spaces and commas, and a label after it may hold spaces.
std::optional<Fields> split_at_spaces(const std::string& text) {
  const auto unquoted = [](std::string_view part) { return split_fields(part, '\n').front(); };
  for (size_t gap = text.find_last_of(" \t"); gap != std::string::npos && gap > 0;
       gap = text.find_last_of(" \t", gap - 1)) {
    const std::string path = unquoted(text.substr(0, gap));
    if (!is_named_like_an_image(path)) continue;
    Fields fields = split_fields(text.substr(gap + 1), ' ');
    if (!std::ranges::all_of(fields, is_integer)) fields = {unquoted(text.substr(gap + 1))};
    fields.insert(fields.begin(), path);
    return fields;
  }
  const size_t first_gap = text.find_first_of(" \t");
  if (first_gap == std::string::npos) return std::nullopt;
  if (const size_t gap = text.find_last_of(" \t"); is_integer(text.substr(gap + 1)))
    return Fields{unquoted(text.substr(0, gap)), text.substr(gap + 1)};
  if (is_integer(text.substr(0, first_gap)))
    return Fields{text.substr(0, first_gap), unquoted(text.substr(first_gap + 1))};
  return std::nullopt;
}

bool has_image(const Fields& fields) { return std::ranges::any_of(fields, is_named_like_an_image); }

Fields fields_of(const Row& row, size_t named_columns) {
  const bool is_separated = row.separator != ' ' &&
                            (has_image(row.fields) || std::ranges::any_of(row.fields, is_integer) || named_columns > 0);
  return is_separated || named_columns > 2 ? row.fields : split_at_spaces(row.text).value_or(row.fields);
}

class ListReader {
 public:
  explicit ListReader(const Path& path)
      : path_(path),
        table_(path,
               {[](const Row& row) { return has_image(fields_of(row, 0)); },
                [](const Row& row) { return row.fields.size() > 1 && std::ranges::any_of(row.fields, is_integer); },
                // Without a file's extension or a number, only the heading's words tell it from the data.
                [seen = std::make_shared<bool>()](const Row& row) {
                  return std::exchange(*seen, *seen || has_usual_heading(row));
                }}) {
    while (table_.next()) rows_.push_back({fields_of(table_.row(), table_.heading().size()), table_.row().line});
    if (rows_.empty()) bad_input("{} lists no images", path.string());
    columns_ = std::max(table_.heading().size(), rows_.front().fields.size());
  }

  ListFile read(const std::optional<std::string>& given) {
    given ? take_columns(*given) : find_columns();
    warn_of_splits();
    ListFile list;
    for (const size_t column : label_columns_) {
      if (label_columns_.size() > 1) list.one_hot_names.push_back(table_.heading().at(column));
    }
    for (const Line& row : rows_) {
      if (row.at(image_column_).empty() || row.at(label_columns_.at(0)).empty())
        bad_input("{}:{}: expected an image's path and its label, but found '{}'", path_.string(), row.number,
                  fmt::join(row.fields, ", "));
      ListFile::Entry& entry =
          list.entries.emplace_back(ListFile::Entry{row.at(image_column_), label_of(row), row.number});
      std::ranges::replace(entry.image, '\\', '/');
    }
    return list;
  }

 private:
  struct Line {
    Fields fields;
    int64_t number = 0;

    std::string at(size_t column) const { return column < fields.size() ? fields[column] : ""; }
  };

  static bool has_usual_heading(const Row& row) {
    static const std::set<std::string> keys{"label",   "class", "target", "category", "id",
                                            "imageid", "image", "file",   "filename", "path"};
    return row.fields.size() > 1 && std::ranges::any_of(row.fields, [](const std::string& field) {
             return keys.contains(TableReader::key_of(field));
           });
  }

  void take_columns(const std::string& given) {
    const Fields names = split_fields(given, ',');
    if (names.size() < 2)
      bad_input(
          "--columns is '{}', but must name the columns of the paths and of the labels, as in file,species or 1,3",
          given);
    for (const std::string& name : names) {
      const std::vector<size_t> named = table_.columns_named({TableReader::key_of(name)});
      const int64_t column = named.empty() ? parse_integer(name).value_or(0) - 1 : static_cast<int64_t>(named.front());
      if (column < 0 || static_cast<size_t>(column) >= columns_ ||
          (names.size() > 2 && table_.heading().size() < columns_))
        bad_input("--columns has '{}', but {} has the columns {}", name, path_.string(), describe(all_columns()));
      label_columns_.push_back(column);
    }
    image_column_ = label_columns_.front();
    label_columns_.erase(label_columns_.begin());
  }

  void find_columns() {
    const Line& first = rows_.front();
    std::vector<size_t> images = table_.columns_named({"path", "file", "filename", "filepath", "imagepath", "imagename",
                                                       "imagefile", "image", "img", "imageid", "id"});
    for (const size_t column : all_columns()) {
      if (!is_integer(first.at(column))) images.push_back(column);
    }
    const auto with_extension =
        std::ranges::find_if(images, [&](size_t column) { return is_named_like_an_image(first.at(column)); });
    image_column_ = with_extension != images.end() ? *with_extension : (images.empty() ? 0 : images.front());

    std::vector<size_t> named = table_.columns_named({"label", "class", "target", "labels", "classid", "labelid",
                                                      "classindex", "classname", "labelname", "category"});
    std::vector<size_t> others = all_columns();
    const std::vector<size_t> row_numbers = table_.columns_named({"", "id", "index", "unnamed0", "row", "imageid"});
    std::erase(others, image_column_);
    if (others.size() > 1)
      std::erase_if(others, [&](size_t column) { return std::ranges::count(row_numbers, column) > 0; });
    std::vector<size_t> flags = others;
    std::erase_if(flags, [&](size_t column) { return !holds_flags(column); });

    if (!named.empty()) {
      label_columns_ = {named.front()};
      if (named.size() > 1)
        note("label column", path_,
             fmt::format("took the labels from the column {}; --columns chooses another",
                         table_.describe(named.front())));
    } else if (flags.size() > 1 && table_.heading().size() == columns_) {
      label_columns_ = flags;
      note("one-hot columns", path_, fmt::format("took the columns {} as one class each", describe(flags)));
    } else if (others.size() <= 1) {
      label_columns_ = {others.empty() ? columns_ : others.front()};
    } else {
      guess_label_column(others);
    }
  }

  void warn_of_splits() const {
    for (const size_t column :
         table_.columns_named({"split", "set", "subset", "dataset", "isvalid", "usage", "partition"})) {
      const auto differs = [&](const Line& row) { return row.at(column) != rows_.front().at(column); };
      if (std::ranges::count(label_columns_, column) == 0 && std::ranges::any_of(rows_, differs))
        note_warning("column of splits", path_,
                     fmt::format("all its rows go into one split, whatever the column {} says; save the rows of each "
                                 "split in train.csv, val.csv and test.csv",
                                 table_.describe(column)));
    }
  }

  /// Takes the first column of class numbers, by preference one after the paths.
  void guess_label_column(std::vector<size_t> others) {
    const std::string all = describe(others);
    std::ranges::stable_partition(others, [&](size_t column) { return column > image_column_; });
    const auto numbers =
        std::ranges::find_if(others, [&](size_t column) { return is_integer(rows_.front().at(column)); });
    if (numbers == others.end())
      bad_input("{}: the labels could be in the columns {}; choose with --columns PATHS,LABELS", path_.string(), all);
    label_columns_ = {*numbers};
    note_warning("doubtful label column", path_,
                 fmt::format("of the columns {}, took {} for the labels; --columns PATHS,LABELS chooses another", all,
                             table_.describe(*numbers)));
  }

  static std::optional<bool> flag_in(const std::string& field) {
    const std::string text = to_lower(field);
    if (parse_integer(text) == 1 || text == "true") return true;
    return parse_integer(text) == 0 || text == "false" ? std::optional(false) : std::nullopt;
  }

  bool holds_flags(size_t column) const {
    return std::ranges::all_of(rows_, [&](const Line& row) { return flag_in(row.at(column)).has_value(); });
  }

  std::string label_of(const Line& row) const {
    if (label_columns_.size() == 1) return row.at(label_columns_.front());
    std::vector<size_t> marked = label_columns_;
    std::erase_if(marked, [&](size_t column) { return flag_in(row.at(column)) != true; });
    if (marked.size() != 1) {
      bad_input(
          "{}:{}: {} of the columns {} have a 1, but an image must have one class; if one column holds the labels, "
          "choose it with --columns PATHS,LABELS",
          path_.string(), row.number, marked.size(), describe(label_columns_));
    }
    return table_.heading().at(marked.front());
  }

  std::vector<size_t> all_columns() const {
    std::vector<size_t> columns(columns_);
    std::iota(columns.begin(), columns.end(), 0);
    return columns;
  }

  std::string describe(const std::vector<size_t>& columns) const {
    constexpr size_t kMostShown = 12;
    std::vector<std::string> names(std::min(columns.size(), kMostShown));
    for (size_t i = 0; i < names.size(); ++i) names[i] = table_.describe(columns[i]);
    return fmt::format("{}{}", fmt::join(names, ", "), columns.size() > kMostShown ? " and more" : "");
  }

  Path path_;
  TableReader table_;
  std::vector<Line> rows_;
  size_t columns_ = 0;
  size_t image_column_ = 0;
  std::vector<size_t> label_columns_;  // One, or one for each class.
};

}  // namespace

ListFile ListFile::read(const Path& path, const std::optional<std::string>& columns) {
  return ListReader(path).read(columns);
}

}  // namespace lockstep::classification
