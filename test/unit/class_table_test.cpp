// How the values and colours of masks become classes.

#include <cstring>

#include "lib/families/segmentation/import/pairs.h"
#include "test/unit/facts.h"

namespace lockstep::test {
namespace {

using segmentation::ClassTable;
using segmentation::kIgnored;
using Labels = std::vector<uint8_t>;

/// A mask of one row, in memory.
class Mask : public RasterReader {
 public:
  template <class Sample>
  Mask(const std::vector<Sample>& samples, RasterInfo info) : bytes_(samples.size() * sizeof(Sample)) {
    std::memcpy(bytes_.data(), samples.data(), bytes_.size());
    info_ = std::move(info);
    info_.size = {static_cast<int>(samples.size()) / info_.bands, 1};
  }
  void read_row(uint8_t* row) override { std::ranges::copy(bytes_, row); }

 private:
  std::vector<uint8_t> bytes_;
};

Mask bytes_mask(const std::vector<uint8_t>& samples, int bands = 1) { return {samples, {.bands = bands}}; }

Labels labels_of(const ClassTable& table, Mask mask) { return table.read_mask(mask).pixels; }

/// `classes` is the value of --classes, or the contents of its file if it has several lines. Empty means not given.
ClassTable table_of(const std::string& classes, const std::string& ignore = "") {
  const ScratchFolder scratch;
  Log silent(/*speaks=*/false);
  ImportRequest request{.options = {{"ignore", ignore}}, .log = silent};
  if (classes.find('\n') != std::string::npos) {
    request.options["classes"] = scratch.path() / "classes.txt";
    File(request.options["classes"], File::Mode::create).write(bytes_of(classes));
  } else if (!classes.empty()) {
    request.options["classes"] = classes;
  }
  return ClassTable::from(request);
}

TEST_CASE("a class table with colours, in each notation, reads masks of each kind") {
  const std::vector<Colour> colours{{60, 16, 152}, {132, 41, 246}, {9, 9, 9}, {155, 155, 155}};
  const std::vector<std::pair<std::string, Mask>> masks{
      {"RGB", bytes_mask({60, 16, 152, 132, 41, 246, 132, 41, 246, 9, 9, 9, 155, 155, 155}, 3)},
      {"RGBA", bytes_mask({60, 16, 152, 255, 132, 41, 246, 255, 132, 41, 246, 0, 9, 9, 9, 255, 155, 155, 155, 255}, 4)},
      {"a palette in another order",
       {Labels{3, 2, 2, 1, 0}, {.bands = 1, .palette = {colours.rbegin(), colours.rend()}}}},
      {"grey", bytes_mask({0, 1, 1, 2, 255})},
      {"uint16", {std::vector<uint16_t>{0, 1, 1, 2, 255}, {.bands = 1, .type = SampleType::uint16}}},
      {"float32", {std::vector<float>{0, 1, 1, 2, 255}, {.bands = 1, .type = SampleType::float32}}}};
  for (const std::string text :
       {"roof, #3C1098\nbare land, #8429f6\ntar, #090909\nvoid, #9B9B9B\n",
        "name;r;g;b\r\nroof;60;16;152\r\nbare land;132;41;246\r\ntar;9;9;9\r\nvoid;155;155;155\r\n;;;\r\n",
        "60 16 152\troof\n132 41 246\tbare land\n9 9 9\ttar\n155 155 155\tvoid",
        "\ufeff0 roof #3C1098\n1 bare land #8429F6\n2 tar #090909\n255 void #9B9B9B\n"}) {
    INFO(text);
    const ClassTable table = table_of(text, "Void");
    CHECK(table.classes.count == 3);
    CHECK(table.classes.names == std::vector<std::string>{"roof", "bare land", "tar"});
    CHECK(std::ranges::equal(table.classes.colours, std::span(colours).first(3)));
    for (const auto& mask : masks) {
      INFO(mask.first);
      CHECK(labels_of(table, mask.second) == Labels{0, 1, 1, 2, kIgnored});
    }
  }
}

TEST_CASE("--classes and --ignore decide what each mask value means") {
  struct Row {
    std::string classes;
    std::string ignore;
    Labels values;
    Labels labels;
    int64_t count;
    std::vector<std::string> names;
  };
  const std::vector<Row> rows{
      {"", "", {0, 7, 254, 255}, {0, 7, 254, kIgnored}, 0},
      {"2", "", {0, 1, 255}, {0, 1, kIgnored}, 2},
      {"3", "0,200", {0, 2, 200}, {kIgnored, 2, kIgnored}, 3},
      {"ground,0\nbuilding,255\n", "", {0, 255}, {0, 1}, 2, {"ground", "building"}},
      {"ground #000000\nbuilding #FFFFFF\n", "", {0, 255}, {0, 1}, 2, {"ground", "building"}},
      {"Legend;;\nRemarks;Class Name;ID\nchecked;road;20\n;car;10\n", "", {10, 20}, {1, 0}, 2, {"road", "car"}},
      {"name value\nbare land 2\ncar 1\n", "", {1, 2}, {1, 0}, 2, {"bare land", "car"}},
      {"2: road\n1: car\n", "", {1, 2}, {1, 0}, 2, {"road", "car"}},
      {"zone 1\nzone 2\n", "", {0, 1}, {0, 1}, 2, {"zone 1", "zone 2"}},
      {"value,name\n20,road\n10,car\n", "", {10, 20}, {1, 0}, 2, {"road", "car"}},
      {"void\nroad\ncar\nsky\n", "VOID,3", {0, 1, 2, 3}, {kIgnored, 1, 2, kIgnored}, 3, {"void", "road", "car"}}};
  for (const Row& row : rows) {
    INFO("--classes ", row.classes, " --ignore ", row.ignore);
    const ClassTable table = table_of(row.classes, row.ignore);
    CHECK(labels_of(table, bytes_mask(row.values)) == row.labels);
    CHECK(table.classes.count == row.count);
    CHECK(table.classes.names == row.names);
  }
  CHECK(labels_of(table_of("", "#0102ab"), bytes_mask({1, 2, 171, 5, 5, 5}, 3)) == Labels{kIgnored, 5});
  CHECK(labels_of(table_of("", "-9999"), {std::vector<int16_t>{-9999, 4}, {.bands = 1, .type = SampleType::int16}}) ==
        Labels{kIgnored, 4});
}

TEST_CASE("a bad class table or mask is refused with the line or value at fault") {
  struct Row {
    std::string classes;
    std::string ignore;
    Facts facts;
    Mask mask = bytes_mask({0});
  };
  const std::vector<Row> rows{
      {"1", "", {"--classes", "255"}},
      {"256", "", {"--classes", "256"}},
      {"alone\n", "", {"--classes", "classes.txt"}},
      {"road, #000000\ncar, #12345\n", "", {"classes.txt:2", "#12345"}},
      {"road, 0, 0, 0\ncar, 1, 2, 300\n", "", {"classes.txt:2", "300"}},
      {"road, 0\ncar, 1, 2\n", "", {"classes.txt:2", "car, 1, 2"}},
      {"road, 0\ncar, #010203\n", "", {"classes.txt:2", "car"}},
      {"road, 4\ncar, 4\n", "", {"classes.txt:2", "car", "road"}},
      {"road, #010203\ncar, 1 2 3\n", "", {"classes.txt:2", "car", "road"}},
      {"", "nothing", {"--ignore", "nothing"}},
      {"road\nunlabelled\n", "unlabeled", {"--ignore", "unlabeled", "unlabelled"}},
      {"", "", {"#0102AB", "--classes"}, bytes_mask({1, 2, 171}, 3)},
      {"3", "", {"7", "x=1", "y=0"}, bytes_mask({0, 7})},
      {"", "", {"JPEG"}, {Labels{0}, {.format = RasterFormat::jpeg, .bands = 1}}},
      {"", "", {"-9999", "--ignore"}, {std::vector<int16_t>{-9999}, {.bands = 1, .type = SampleType::int16}}},
      {"", "", {"1.5"}, {std::vector<float>{1.5}, {.bands = 1, .type = SampleType::float32}}},
      {"", "", {"nan"}, {std::vector<float>{NAN}, {.bands = 1, .type = SampleType::float32}}},
      {"", "", {"5 bands"}, bytes_mask({0, 0, 0, 0, 0}, 5)},
      {"", "", {"uint16"}, {std::vector<uint16_t>{0, 0, 0}, {.bands = 3, .type = SampleType::uint16}}}};
  for (const Row& row : rows)
    check_refused_with([&] { labels_of(table_of(row.classes, row.ignore), row.mask); }, row.facts);
}

TEST_CASE("FLAIR's mappings, from its tree and from its lists") {
  constexpr uint8_t kNo = kIgnored;
  struct Row {
    std::string mapping;
    Labels labels;  // Of the mask values 0 to 19.
    size_t classes;
  };
  const std::vector<Row> rows{
      {"shifted", {kNo, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, kNo, kNo, kNo, kNo}, 15},
      {"unshifted", {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, kNo, kNo, kNo, kNo, kNo}, 15},
      {"ign15", {kNo, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, kNo, kNo, kNo, 14, kNo}, 15},
      {"challenge13", {kNo, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 12, 12, 12, 12, 12, 12}, 13}};

  const ScratchFolder scratch;
  Image values({20, 1}, 3);
  for (size_t i = 0; i < values.pixels.size(); ++i) values.pixels[i] = static_cast<uint8_t>(i / 3);
  write_png(scratch.path() / "IMG_1.png", values);
  write_png(scratch.path() / "MSK_1.png", values);
  write_atomically(scratch.path() / "list.txt", "IMG_1.png,MSK_1.png\n");
  Log silent(/*speaks=*/false);
  const auto list = [&](const Path& source, const std::string& mapping) {
    return segmentation::flair_importer().list({.source = source, .options = {{"mapping", mapping}}, .log = silent});
  };
  for (const Row& row : rows) {
    for (const Path& source : {scratch.path(), scratch.path() / "list.txt"}) {
      INFO(row.mapping, " from ", source.string());
      const Splits splits = list(source, row.mapping);
      const Items& items = *splits.at("train");
      CHECK(items.convert(0)[items.description().field_index("mask")].bytes == row.labels);
      CHECK(items.description().attributes.at("class_names").size() == row.classes);
    }
  }
  check_refused_with([&] { list(scratch.path(), "ign19"); }, {"--mapping", "ign19", "challenge13"});
}

}  // namespace
}  // namespace lockstep::test
