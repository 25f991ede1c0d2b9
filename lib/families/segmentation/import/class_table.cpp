#include "lib/families/segmentation/import/class_table.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/core/unicode.h"
#include "lib/data/class_list.h"
#include "lib/formats/line_reader.h"

namespace lockstep::segmentation {
namespace {

/// Numbers the classes, and removes from `ignored` the entries that name one of them.
void add_lines(ClassTable& table, const std::vector<ClassLine>& lines, std::set<std::string>& ignored) {
  std::set<std::string> found;
  for (int64_t number = 0; const ClassLine& line : lines) {
    const int64_t value = line.value.value_or(number);
    bool is_ignored = false;
    for (const std::string& name :
         {to_lower(line.name), std::to_string(value), line.colour ? to_lower(format_colour(*line.colour)) : ""}) {
      if (ignored.contains(name)) found.insert(name);
      is_ignored = is_ignored || ignored.contains(name);
    }
    const auto label = static_cast<uint8_t>(is_ignored ? kIgnored : number);
    table.by_value[value] = label;
    // Black and white are often saved as grey.
    if (lines.size() == 2 && line.colour == Colour{255, 255, 255}) table.by_value[255] = label;
    if (line.colour) table.by_colour[*line.colour] = label;
    if (line.colour) table.classes.colours.push_back(*line.colour);
    if (!line.name.empty()) table.classes.names.push_back(line.name);
    ++number;
    if (!is_ignored) table.classes.count = number;
  }
  table.classes.names.resize(std::min<size_t>(table.classes.names.size(), table.classes.count));
  table.classes.colours.resize(std::min<size_t>(table.classes.colours.size(), table.classes.count));
  std::erase_if(ignored, [&](const std::string& name) { return found.contains(name); });
}

/// Looks up one pixel.
class Lookup {
 public:
  Lookup(const ClassTable& table, const RasterInfo& info)
      : table_(table), info_(info), ignores_nodata_(info.nodata && table.ignores_nodata(*info.nodata)) {}

  uint8_t operator()(const uint8_t* row, size_t x, int y) const {
    const auto sample = [&](int band) { return sample_at(row, x * info_.bands + band, info_.type); };
    if (table_.encoding == ClassTable::Encoding::in_alpha)
      return black_or_white(info_.bands % 2 == 0 ? sample(info_.bands - 1) : sample(0));
    if (table_.encoding == ClassTable::Encoding::classes_in_alpha) return class_of(sample(info_.bands - 1), x, y);
    const double value = sample(0);
    const bool is_grey = info_.bands < 3 || (value == sample(1) && value == sample(2));
    if (ignores_nodata_ && is_grey && (value == info_.nodata || std::isnan(value))) return kIgnored;
    if (table_.encoding == ClassTable::Encoding::black_and_white) return black_or_white(value);
    std::optional<Colour> colour;
    if (info_.bands >= 3)
      colour = {static_cast<uint8_t>(value), static_cast<uint8_t>(sample(1)), static_cast<uint8_t>(sample(2))};
    if (value >= 0 && value < static_cast<double>(info_.palette.size()))
      colour = info_.palette[static_cast<size_t>(value)];

    if (colour &&
        (!is_grey || !table_.classes.colours.empty() || (info_.bands >= 3 && table_.by_colour.contains(*colour)))) {
      if (const auto found = table_.by_colour.find(*colour); found != table_.by_colour.end()) return found->second;
      bad_input("the colour {} at x={}, y={} belongs to no class; {}", format_colour(*colour), x, y, table_.advice);
    }
    return class_of(value, x, y);
  }

 private:
  uint8_t class_of(double value, size_t x, int y) const {
    const auto found = std::abs(value) < 1e15 && value == std::floor(value)
                           ? table_.by_value.find(static_cast<int64_t>(value))
                           : table_.by_value.end();
    if (found == table_.by_value.end())
      bad_input("the value {} at x={}, y={} belongs to no class; {}", value, x, y, table_.advice);
    return found->second;
  }

  uint8_t black_or_white(double level) const { return table_.by_value.at(level >= 128 ? 255 : 0); }

  const ClassTable& table_;
  const RasterInfo& info_;
  bool ignores_nodata_;
};

}  // namespace

ClassTable ClassTable::from(const ImportRequest& request) { return from(request, request.option("classes")); }

ClassTable ClassTable::from(const ImportRequest& request, const std::optional<std::string>& given) {
  std::set<std::string> ignored;
  for (const std::string& name : split_fields(request.option("ignore").value_or(""), ',')) {
    if (!name.empty()) ignored.insert(to_lower(composed(name)));
  }
  ClassList classes{.count = kMostClasses};
  if (given) classes = parse_class_list(*given, {.fewest = 2, .most = kMostClasses, .has_mask_columns = true});
  classes.lines.resize(classes.count);  // A bare number gives classes without names.

  ClassTable table{.by_value = {{kIgnored, kIgnored}},
                   .advice = "list it in the table that --classes names, or in --ignore"};
  add_lines(table, classes.lines, ignored);
  if (!given) table.classes.count = 0;
  for (const std::string& name : ignored) {
    if (const auto value = parse_integer(name)) {
      table.by_value[*value] = kIgnored;
    } else if (const auto colour = parse_colour(name)) {
      table.by_colour[*colour] = kIgnored;
    } else {
      bad_input("--ignore has '{}', which is not a mask value, a colour or a class name{}", name,
                suggestion(name, table.classes.names));
    }
  }
  return table;
}

bool ClassTable::ignores_nodata(double value) const {
  const auto found = std::abs(value) < 1e15 ? by_value.find(static_cast<int64_t>(value)) : by_value.end();
  return encoding == Encoding::plain && (found == by_value.end() || found->second >= classes.names.size());
}

Image ClassTable::read_mask(RasterReader& mask) const {
  const RasterInfo& info = mask.info();
  if (info.format == RasterFormat::jpeg)
    bad_input("a mask cannot be a JPEG, which blurs the classes into each other; use PNG or TIFF");
  if (info.bands > 4 || (info.bands >= 3 && info.type != SampleType::uint8)) {
    bad_input("a mask must have one band or 8-bit colours, but this one has {} bands of {}", info.bands,
              lockstep::name_of(info.type));
  }
  const Lookup lookup(*this, info);
  const size_t pixel_bytes = info.row_bytes() / info.size.width;
  std::vector<uint8_t> row(info.row_bytes());
  Image labels(info.size, 1);
  for (int y = 0; y < info.size.height; ++y) {
    mask.read_row(row.data());
    uint8_t* const out = labels.row(y);
    for (size_t x = 0; x < static_cast<size_t>(info.size.width); ++x) {
      const uint8_t* pixel = &row[x * pixel_bytes];
      out[x] = x > 0 && std::equal(pixel - pixel_bytes, pixel, pixel) ? out[x - 1] : lookup(row.data(), x, y);
    }
  }
  return labels;
}

}  // namespace lockstep::segmentation
