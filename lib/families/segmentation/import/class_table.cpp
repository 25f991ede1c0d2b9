#include "lib/families/segmentation/import/class_table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/formats/line_reader.h"

namespace lockstep::segmentation {
namespace {

struct Line {
  std::string name;
  std::optional<int64_t> value;
  std::optional<Colour> colour;
};

Line parse_line(std::string_view text) {
  const size_t mark = text.find_first_of("\t;,");
  const char separator = mark == std::string_view::npos              ? ' '
                         : text.find('\t') != std::string_view::npos ? '\t'
                                                                     : text[mark];
  Line line;
  std::vector<std::string> words;
  std::vector<int64_t> numbers;
  for (const std::string& field : split_fields(text, separator)) {
    // "64 128 64" may be one column.
    const std::vector<std::string> parts = split_fields(field, ' ');
    if (std::ranges::all_of(parts, [](const std::string& part) { return parse_integer(part).has_value(); })) {
      for (const std::string& part : parts) numbers.push_back(parse_integer(part).value());
    } else if (field.starts_with('#')) {
      line.colour = parse_colour(field);
      if (!line.colour) bad_input("'{}' is not a colour such as #3C1098", field);
    } else {
      words.push_back(field);
    }
  }
  // The 2 of "zone 2" is part of its name.
  if (separator == ' ' && numbers.size() == 1 && !line.colour && !parse_integer(text.substr(0, text.find(' '))))
    return {std::string(text)};
  line.name = fmt::format("{}", fmt::join(words, " "));
  if (numbers.size() % 3 == 1) line.value = numbers.front();
  if (numbers.size() % 3 == 2 || numbers.size() > (line.colour ? 1 : 4) || line.name.empty()) {
    bad_input("expected a name, with a mask value, a colour as #3C1098 or R G B, or both; but found '{}'", text);
  }
  for (size_t band = 0; numbers.size() >= 3 && band < 3; ++band) {
    const int64_t level = numbers[numbers.size() - 3 + band];
    if (level < 0 || level > 255) bad_input("the colour has the level {}, outside 0 to 255", level);
    (band == 0 ? line.colour.emplace() : *line.colour)[band] = static_cast<uint8_t>(level);
  }
  return line;
}

std::vector<Line> read_lines(const Path& path) {
  std::vector<Line> lines;
  for (LineReader reader(path); reader.next();) {
    if (reader.line().find_first_not_of(",; \t") == std::string_view::npos) continue;  // A spreadsheet's empty row.
    const Line line = with_context(reader.where(), [&] { return parse_line(reader.line()); });
    const bool has_columns = line.value || line.colour;
    if (has_columns && lines.size() == 1 && !lines[0].value && !lines[0].colour) lines.clear();  // That was a heading.
    if (!lines.empty() && (line.value.has_value() != lines[0].value.has_value() ||
                           line.colour.has_value() != lines[0].colour.has_value())) {
      bad_input("{}: '{}' has other columns than the lines before it", reader.where(), reader.line());
    }
    for (const Line& earlier : lines) {
      if (line.value ? line.value == earlier.value : line.colour && line.colour == earlier.colour) {
        bad_input("{}: '{}' has the same value or colour as '{}'", reader.where(), line.name, earlier.name);
      }
    }
    lines.push_back(line);
    if (lines.size() > kMostClasses) break;
  }
  return lines;
}

/// Numbers the classes, and notes what `ignored` names.
void add_lines(ClassTable& table, const std::vector<Line>& lines, std::set<std::string>& ignored) {
  std::set<std::string> found;
  for (int64_t number = 0; const Line& line : lines) {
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
  Lookup(const ClassTable& table, const RasterInfo& info) : table_(table), info_(info) {}

  uint8_t operator()(const uint8_t* row, size_t x, int y) const {
    const auto sample = [&](int band) { return sample_at(row, x * info_.bands + band, info_.type); };
    const double value = sample(0);
    const bool is_grey = info_.bands < 3 || (value == sample(1) && value == sample(2));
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
    const auto found = std::abs(value) < 1e15 && value == std::floor(value)
                           ? table_.by_value.find(static_cast<int64_t>(value))
                           : table_.by_value.end();
    if (found == table_.by_value.end())
      bad_input("the value {} at x={}, y={} belongs to no class; {}", value, x, y, table_.advice);
    return found->second;
  }

 private:
  const ClassTable& table_;
  const RasterInfo& info_;
};

}  // namespace

ClassTable ClassTable::from(const ImportRequest& request) {
  std::set<std::string> ignored;
  for (const std::string& name : split_fields(request.option("ignore").value_or(""), ',')) {
    if (!name.empty()) ignored.insert(to_lower(name));
  }
  const std::optional<std::string> given = request.option("classes");
  std::vector<Line> lines(kMostClasses);
  if (given) {
    const std::optional<int64_t> count = parse_integer(*given);
    lines = count ? std::vector<Line>(std::clamp<int64_t>(*count, 0, kMostClasses + 1)) : read_lines(*given);
  }
  if (lines.size() < 2 || lines.size() > kMostClasses)
    bad_input("--classes {} must give from 2 to {} classes", given.value_or(""), kMostClasses);

  ClassTable table{.by_value = {{kIgnored, kIgnored}},
                   .advice = "list it in the table that --classes names, or in --ignore"};
  add_lines(table, lines, ignored);
  if (!given) table.classes.count = 0;
  for (const std::string& name : ignored) {
    if (const auto value = parse_integer(name)) {
      table.by_value[*value] = kIgnored;
    } else if (const auto colour = parse_colour(name)) {
      table.by_colour[*colour] = kIgnored;
    } else {
      bad_input("--ignore has '{}', which is no mask value, colour or class{}", name,
                suggestion(name, table.classes.names));
    }
  }
  return table;
}

Image ClassTable::read_mask(RasterReader& mask) const {
  const RasterInfo& info = mask.info();
  if (info.format == RasterFormat::jpeg)
    bad_input("a mask cannot be a JPEG, which blurs the classes into each other; use PNG or TIFF");
  if (info.bands > 4 || (info.bands >= 3 && info.type != SampleType::uint8)) {
    bad_input("a mask has one band, or 8-bit colours, but this has {} bands of {}", info.bands,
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
