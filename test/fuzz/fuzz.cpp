// libFuzzer targets for the parsers that are ours. LOCKSTEP_FUZZ_TARGET chooses one. Any input may be refused with an
// InputError; another exception, a sanitizer's finding, a hang or a large allocation is a bug.

#include <map>

#include "data_hdf5/format.h"
#include "lib/core/config.h"
#include "lib/core/error.h"
#include "lib/core/process.h"
#include "lib/families/classification/import/importers.h"
#include "lib/families/forecasting/import/sources.h"
#include "lib/formats/geometry.h"
#include "lib/formats/idx.h"
#include "lib/formats/lzf.h"
#include "lib/formats/matlab.h"
#include "lib/formats/nifti.h"
#include "lib/formats/raster.h"
#include "lib/formats/tar.h"
#include "lib/weights/safetensors.h"
#include "lib/weights/torch_file.h"

namespace lockstep {
namespace {

using Target = std::function<void(const std::string& bytes)>;

/// For a parser of files.
template <class Read>
Target from_file(const std::string& name, Read read) {
  return [=](const std::string& bytes) {
    const Path path = std::filesystem::temp_directory_path() / name;
    File(path, File::Mode::create).write(bytes_of(bytes));
    read(path);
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

void read_image_list(const Path& path) {
  Log silent(/*speaks=*/false);
  classification::image_list_importer().list({.source = path, .log = silent});
}

const std::map<std::string, Target>& targets() {
  static const std::map<std::string, Target> all{
      {"yaml", [](const std::string& bytes) { parse_config(bytes, "input"); }},
      {"manifest", [](const std::string& bytes) { Manifest::parse(bytes, "input"); }},
      {"safetensors", [](const std::string& bytes) { parse_safetensors(bytes, "input"); }},
      {"torch", [](const std::string& bytes) { parse_torch_checkpoint(bytes); }},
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
      {"map", from_file("input.xml", forecasting::read_vector_map)}};
  return all;
}

}  // namespace
}  // namespace lockstep

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace lockstep;
  static const Target& target = targets().at(environment_variable("LOCKSTEP_FUZZ_TARGET").value_or(""));
  try {
    target({data, data + size});
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
