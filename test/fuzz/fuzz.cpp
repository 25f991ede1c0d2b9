// libFuzzer targets for the parsers that are ours. LOCKSTEP_FUZZ_TARGET chooses one. Any input may be refused with an
// InputError; another exception, a sanitizer's finding, a hang or a large allocation is a bug.

#include <fmt/ranges.h>

#include <map>
#include <sstream>

#include "data_hdf5/format.h"
#include "lib/core/config.h"
#include "lib/core/error.h"
#include "lib/core/process.h"
#include "lib/core/text.h"
#include "lib/data/readable_names.h"
#include "lib/families/classification/import/importers.h"
#include "lib/families/classification/reference.h"
#include "lib/families/classification/score/predicted_classes.h"
#include "lib/families/forecasting/import/sources.h"
#include "lib/families/forecasting/reference.h"
#include "lib/families/points/import/sources.h"
#include "lib/families/segmentation/import/pairs.h"
#include "lib/families/volume/import/cases.h"
#include "lib/formats/geometry.h"
#include "lib/formats/idx.h"
#include "lib/formats/lzf.h"
#include "lib/formats/matlab.h"
#include "lib/formats/nifti.h"
#include "lib/formats/parquet.h"
#include "lib/formats/raster.h"
#include "lib/formats/tar.h"
#include "lib/graph/exported_model.h"
#include "lib/graph/run/numbers.h"
#include "lib/report/scaling.h"
#include "lib/weights/safetensors.h"
#include "lib/weights/torch_file.h"
#include "lib/weights/zip_records.h"

namespace lockstep {

// This takes the place of Arrow's reader, so that the fuzzer's changes reach our checks of the columns instead of
// breaking Parquet's container. The file has a line of words for each column, which holds text if any word is no
// number.
ParquetColumns read_parquet(const Path& path, const std::vector<std::string>& names) {
  std::istringstream lines(read_file(path));
  ParquetColumns columns;
  for (const std::string& name : names) {
    std::string line;
    std::getline(lines, line);
    auto& [numbers, texts] = columns[name];
    std::istringstream words(line);
    for (std::string word; words >> word;) {
      texts.push_back(word);
      if (const auto number = parse_any_real(word)) numbers.push_back(*number);
    }
    if (numbers.size() == texts.size()) {
      texts.clear();
    } else {
      numbers.clear();
    }
  }
  return columns;
}

namespace {

using Target = std::function<void(const std::string& bytes)>;

/// The contents of files, by their paths within the temporary folder.
using Files = std::map<std::string, std::string>;

Path write_file(const std::string& name, const std::string& bytes) {
  const Path path = std::filesystem::temp_directory_path() / name;
  make_folders(path.parent_path());
  File(path, File::Mode::create).write(bytes_of(bytes));
  return path;
}

/// For a parser of files. `others` are the files that the parser expects near its input.
template <class Read>
Target from_file(const std::string& name, Read read, const Files& others = {}) {
  return [=](const std::string& bytes) {
    for (const auto& [other, contents] : others) write_file(other, contents);
    read(write_file(name, bytes));
  };
}

void read_rows(const Path& path) {
  constexpr size_t kEnoughBytes = 1 << 22;
  const auto raster = open_bands(path);
  std::vector<uint8_t> row(raster->info().row_bytes());
  for (size_t y = 0; y < static_cast<size_t>(raster->info().size.height) && y * row.size() < kEnoughBytes; ++y)
    raster->read_row(row.data());
}

void decode_a_corner(const std::string& bytes) {
  const auto [width, height] = image_size(bytes_of(bytes));
  if (int64_t{width} * height < 1 << 20)
    decode_image_part(bytes_of(bytes), 3, {width / 2, height / 2, (width + 3) / 4, (height + 3) / 4}, 1 + width % 2);
}

void list_items(const Importer& importer, const Path& source) {
  Log silent(/*speaks=*/false);
  const auto no_survey = [](auto&&...) -> std::vector<Json> { bad_input("the fuzzer stops before the survey"); };
  importer.list({.source = source, .log = silent, .survey = no_survey});
}

void read_image_list(const Path& path) { list_items(classification::image_list_importer(), path); }
void read_flair_list(const Path& path) { list_items(segmentation::flair_importer(), path); }
void read_pcn_folder(const Path& file) { list_items(points::clouds_importer(), file.parent_path()); }
void read_decathlon_folder(const Path& file) { list_items(volume::decathlon_importer(), file.parent_path()); }

segmentation::ClassTable read_class_table(const Path& path) {
  Log silent(/*speaks=*/false);
  return segmentation::ClassTable::from({.options = {{"classes", path}, {"ignore", "255,#9B9B9B"}}, .log = silent});
}

void read_mask(const Path& path) {
  const auto mask = open_raster(path);
  const auto [width, height] = mask->info().size;
  if (int64_t{width} * height < 1 << 20) read_class_table(path.parent_path() / "classes.txt").read_mask(*mask);
}

void read_scenario(const Path& file) {
  forecasting::make_record(forecasting::read_argoverse2(file.parent_path() / "scenario_1.parquet"), "input");
}

/// For read_parquet(): one agent, which drives along the x axis.
std::string sound_scenario() {
  std::array<std::string, 5> columns;
  for (int64_t step = 0; step < forecasting::kArgoverse2.observed; ++step) {
    const std::array<std::string, 5> row{"a", "a", std::to_string(step), std::to_string(step), "0"};
    for (size_t i = 0; i < row.size(); ++i) columns[i] += row[i] + " ";
  }
  return fmt::format("{}", fmt::join(columns, "\n"));
}

void translate_recipe(const std::string& bytes) {
  const Config file = parse_config(bytes, "input");
  classification::translate_reference(file, /*ranks=*/2);
  forecasting::translate_reference(file, /*ranks=*/2);
}

void read_predicted_classes(const Path& path) {
  Log silent(/*speaks=*/false);
  classification::PredictedClasses::read({.predicted_files = {{path}}, .log = silent});
}

void tabulate_results(const Path& path) {
  for (const Scaling& scaling : Scaling::read(path)) scaling.table();
}

void read_exported_model(const std::string& bytes) {
  graph::ModelFile::has_loss(bytes);
  graph::ExportedModel(graph::ModelFile::parse(bytes), {.upsamples_logits = true}).coverage();
}

/// The input has a line with the name and a line with the text of each record, so that the fuzzer's changes reach the
/// graph instead of breaking the archive.
void read_exported_records(const std::string& bytes) {
  std::istringstream lines(bytes);
  std::map<std::string, std::string> records{{"archive_format", "pt2"}, {"lockstep/without_weights", ""}};
  for (std::string name, text; std::getline(lines, name) && std::getline(lines, text);) {
    if (name.ends_with(".json") && name.size() < 100 &&
        std::ranges::all_of(name, [](char c) { return c >= '.' && c != '\\'; }))
      records[name] = text;
  }
  read_exported_model(zip_records(records));
}

std::map<std::string, Target> targets() {
  const Files one_case{{"decathlon/imagesTr/a_0000.nii", ""}, {"decathlon/labelsTr/a.nii", ""}};
  Files one_data_set = one_case;
  one_data_set["decathlon/dataset.json"] =
      R"({"channel_names": {"0": "CT"}, "labels": {"liver": 1}, "file_ending": ".nii"})";
  return {
      {"override", [](const std::string& bytes) { parse_overrides({bytes}); }},
      {"recipe", translate_recipe},
      {"yaml", [](const std::string& bytes) { parse_config(bytes, "input"); }},
      {"manifest", [](const std::string& bytes) { Manifest::parse(bytes, "input"); }},
      {"safetensors", [](const std::string& bytes) { parse_safetensors(bytes, "input"); }},
      {"torch", [](const std::string& bytes) { parse_torch_checkpoint(bytes); }},
      {"pt2", read_exported_model},
      {"graph", read_exported_records},
      {"condition", [](const std::string& bytes) { graph::holds(bytes, {2, 3, 224, 224}); }},
      {"mat", [](const std::string& bytes) { parse_matlab_table(bytes); }},
      {"lzf", [](const std::string& bytes) { decompress_lzf(bytes_of(bytes), 3 * bytes.size()); }},
      {"tar",
       [](const std::string& bytes) {
         list_tar([&](int64_t at, std::span<uint8_t> out) { std::copy_n(bytes.data() + at, out.size(), out.data()); },
                  {"input", 0, std::ssize(bytes)});
       }},
      {"image", decode_a_corner},
      {"raster", from_file("input.tif", read_rows)},
      {"idx", from_file("input.idx", read_idx)},
      {"nifti", from_file("input.nii", read_nifti)},
      {"xyz", from_file("input.xyz", read_geometry)},
      {"pcd", from_file("input.pcd", read_geometry)},
      {"ply", from_file("input.ply", read_geometry)},
      {"npy", from_file("input.npy", read_geometry)},
      {"off", from_file("input.off", read_geometry)},
      {"obj", from_file("input.obj", read_geometry)},
      {"imagelist", from_file("input.txt", read_image_list)},
      {"scene",
       from_file("1.csv",
                 [](const Path& path) { forecasting::make_record(forecasting::read_argoverse1(path, {}), "input"); })},
      {"map", from_file("input.xml", forecasting::read_vector_map)},
      {"scenario", from_file("argoverse2/scenario_1.parquet", read_scenario)},
      {"scenariomap", from_file("argoverse2-map/log_map_archive_1.json", read_scenario,
                                {{"argoverse2-map/scenario_1.parquet", sound_scenario()}})},
      {"classtable", from_file("classes.txt", read_class_table)},
      {"mask", from_file("mask/input.tif", read_mask, {{"mask/classes.txt", "road #000000\ncar #010203"}})},
      {"flair",
       from_file("flair/train.csv", read_flair_list, {{"flair/img/IMG_1.tif", ""}, {"flair/msk/MSK_1.tif", ""}})},
      {"pcn", from_file("pcn/PCN.json", read_pcn_folder,
                        {{"pcn/train/partial/02/a/00.xyz", ""}, {"pcn/train/complete/02/a.xyz", ""}})},
      {"decathlon", from_file("decathlon/dataset.json", read_decathlon_folder, one_case)},
      {"folds", from_file("decathlon/splits_final.json", read_decathlon_folder, one_data_set)},
      {"predictions", from_file("predictions.csv", read_predicted_classes)},
      {"names", from_file("names.txt",
                          [](const Path& path) { read_readable_names(path, std::vector<std::string>{"a", "b c"}); })},
      {"results", from_file("results.json", tabulate_results)}};
}

}  // namespace
}  // namespace lockstep

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace lockstep;
  static const Target target = targets().at(environment_variable("LOCKSTEP_FUZZ_TARGET").value_or(""));
  try {
    target({data, data + size});
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch)
  } catch (const std::filesystem::filesystem_error& error) {
    if (!is_users_fault(error.code().value())) throw;  // The program reports the others as bad input too.
  }
  return 0;
}
