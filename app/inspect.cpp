#include <fmt/ranges.h>
#include <zlib.h>

#include "app/command.h"
#include "app/inspect_arrays.h"
#include "app/inspect_model.h"
#include "data_hdf5/cf_variable.h"
#include "data_hdf5/shard_reader.h"
#include "lib/core/mapped_file.h"
#include "lib/core/parallel.h"
#include "lib/core/text.h"
#include "lib/data/cloud_files.h"
#include "lib/formats/nifti.h"
#include "lib/formats/raster.h"
#include "lib/formats/unread_formats.h"
#include "lib/graph/model_file.h"
#include "lib/report/metrics_log.h"
#include "lib/train/checkpoint/checkpoint.h"
#include "lib/weights/pretrained.h"
#include "lib/weights/safetensors.h"
#include "lib/weights/torch_file.h"

namespace lockstep {
namespace {

std::string shortened(const Json& value) {
  constexpr size_t kShown = 5;
  if (!value.is_array() || value.size() <= kShown) return to_text(value);
  return fmt::format("{} and {} more", to_text(Json(value.begin(), value.begin() + kShown)), value.size() - kShown);
}

/// Collective: the ranks divide the shards among them.
Json inspect_split(const Path& data, const std::string& split, bool verify, const Context& context) {
  const Path folder = data / split;
  const ShardReader reader(folder, Manifest::parse(read_manifest_text(data, split), folder / kManifestName));
  const Manifest& manifest = reader.manifest();
  Communicator& comm = context.world.comm;
  const Span mine = share_of(std::ssize(manifest.shards), comm.rank(), comm.size());
  for_each_index(mine.size(), context.world.cores(),
                 [&](int64_t i) { verify ? reader.verify(mine.begin + i) : reader.check_size(mine.begin + i); });
  barrier(comm, {"inspecting"});

  context.log.info("{}: {} data, {} in {}, {}, content hash {}{}", folder.string(), manifest.description.family,
                   format_count(reader.size(), "sample"), format_count(std::ssize(manifest.shards), "shard"),
                   format_bytes(manifest.bytes()), manifest.content_hash(), verify ? "; all checksums are valid" : "");
  const auto first = reader.open(0);
  for (const Field& field : manifest.description.fields) {
    context.log.info("  field {}: {}{}", field.name, name_of(field.type),
                     field.dimensions > 0 ? fmt::format(", {} in the first sample", first->shape(field.name)) : "");
  }
  for (const auto& [name, value] : manifest.description.attributes.items())
    context.log.info("  {}: {}", name, shortened(value));

  Json json = {{"samples", reader.size()},
               {"shards", manifest.shards.size()},
               {"bytes", manifest.bytes()},
               {"content_hash", manifest.content_hash()}};
  json.update(manifest.description.to_json());
  return json;
}

Json inspect_data(const Path& path, bool verify, const Context& context) {
  Path data = path;
  std::vector<std::string> splits = list_splits(path);
  if (exists(path / kManifestName) || exists(path / kUnfinishedName)) {
    const Path folder = std::filesystem::canonical(path);
    data = folder.parent_path();
    splits = {folder.filename()};
  }
  if (splits.empty()) bad_input("{} is not a packed data set: no folder in it has a {}", path.string(), kManifestName);
  Json json = {{"kind", "data"}, {"verified", verify}};
  for (const std::string& split : splits) json["splits"][split] = inspect_split(data, split, verify, context);
  return json;
}

Json inspect_checkpoint(const Path& path, Log& log) {
  const Checkpoint checkpoint = Checkpoint::read(path);
  const RunState& state = checkpoint.state;
  const std::string hash = weights_hash(checkpoint.model);
  log.info("{}: {} checkpoint after step {}; its checksum is valid", path.string(), state.data.value("family", ""),
           state.step);
  log.info("  {} in the model, weights hash {}; {} in the optimiser state",
           format_count(std::ssize(checkpoint.model), "tensor"), hash, checkpoint.optimizer.size());
  log.info("  trained on data with the content hash {}", state.train_hash);
  if (!state.val.is_null()) log.info("  last validation: {}", format_scores(state.val));
  log.info("\n{}", trim(checkpoint.settings));
  return {{"kind", "checkpoint"}, {"family", state.data["family"]},   {"step", state.step},
          {"weights_hash", hash}, {"content_hash", state.train_hash}, {"val", state.val},
          {"best", state.best},   {"settings", checkpoint.settings}};
}

Json inspect_weights(const Path& path, Log& log) {
  const NamedTensors weights = read_weights(path);
  const std::string hash = weights_hash(weights);
  log.info("{}: {}, weights hash {}", path.string(), format_count(std::ssize(weights), "tensor"), hash);
  Json shapes = Json::object();
  for (const auto& [key, tensor] : weights) {
    log.info("  {}: {} {}", key, c10::toString(tensor.scalar_type()), tensor.sizes().vec());
    shapes[key] = tensor.sizes().vec();
  }
  return {{"kind", "weights"}, {"weights_hash", hash}, {"shapes", shapes}};
}

Json inspect_image(const Path& path, Log& log) {
  const auto raster = open_raster(path);
  const RasterInfo& info = raster->info();
  std::vector<uint8_t> row(info.row_bytes());
  uLong checksum = 0;
  for (int y = 0; y < info.size.height; ++y) {
    raster->read_row(row.data());
    checksum = crc32_z(checksum, row.data(), row.size());
  }
  log.info(
      "{}: an image of {}x{} pixels that decodes without errors; {} of {}{}{}; its pixel values have the CRC-32 {:08x}",
      path.string(), info.size.width, info.size.height, format_count(info.bands, "band"), name_of(info.type),
      info.palette.empty() ? "" : ", with a palette", info.georeferencing.empty() ? "" : ", georeferenced", checksum);
  return {{"kind", "image"},
          {"width", info.size.width},
          {"height", info.size.height},
          {"bands", info.bands},
          {"type", name_of(info.type)},
          {"palette", !info.palette.empty()},
          {"georeferenced", !info.georeferencing.empty()},
          {"crc32", checksum}};
}

Json inspect_geometry(const Path& path, Log& log) {
  const Geometry geometry = read_cloud(path);
  const auto count = std::ssize(geometry.points);
  const at::Tensor points = as_tensor(geometry.points);
  const auto listed = [](const at::Tensor& values) {
    return std::vector(values.const_data_ptr<double>(), values.const_data_ptr<double>() + 3);
  };
  const auto [low, high, mean] = std::tuple(listed(points.amin(0)), listed(points.amax(0)), listed(points.mean(0)));
  log.info("{}: {} and {}, with coordinates from {::.7g} to {::.7g}; dropped {} with non-finite coordinates",
           path.string(), format_count(count, "point"), format_count(std::ssize(geometry.triangles), "triangle"), low,
           high, format_count(geometry.dropped));
  return {{"kind", geometry.triangles.empty() ? "cloud" : "mesh"},
          {"points", count},
          {"triangles", geometry.triangles.size()},
          {"dropped", geometry.dropped},
          {"min", low},
          {"max", high},
          {"mean", mean}};
}

Json inspect_volume(const Path& path, Log& log) {
  const Nifti volume = read_nifti(path);
  const NiftiHeader& header = volume.header;
  const ByteView bytes = bytes_of(volume.values);
  const auto not_finite = std::ranges::count_if(volume.values, [](float value) { return !std::isfinite(value); });
  const auto [z, y, x] = header.size();
  const auto [dz, dy, dx] = header.spacing();
  log.info("{}: NIfTI-{}, {} x {} x {} voxels of {:g} x {:g} x {:g} mm, {}; {} not finite", path.string(),
           header.version(), x, y, z, dx, dy, dz, format_count(header.channels(), "channel"),
           format_count(not_finite, "value"));
  return {{"kind", "volume"},        {"shape", {x, y, z}},       {"channels", header.channels()},
          {"spacing", {dx, dy, dz}}, {"not_finite", not_finite}, {"crc32", crc32_z(0, bytes.data(), bytes.size())}};
}

Json inspect_file(const Path& path, Log& log) {
  std::string start(32, '\0');
  File(path, File::Mode::read).read_some(writable_bytes_of(start));
  if (!raster_format(start)) refuse_unread_format(path);
  if (is_named_like_arrays(path) || start.starts_with("\x89HDF")) {
    Json json = inspect_arrays(path, log);
    const Json shape = json["variables"].value("data", Json::object()).value("shape", Json::array());
    if (is_cloud_file(path) && shape.size() == 2 && shape[1] >= 3) json.update(inspect_geometry(path, log));
    return json;
  }
  if (is_cloud_file(path) || is_named_like_a_mesh(path)) return inspect_geometry(path, log);
  if (!nifti_extension(path).empty()) return inspect_volume(path, log);
  if (is_torch_file(start)) {
    const MappedFile file(path);
    const bool is_model = with_context(path, [&] { return graph::ModelFile::is_exported(file.text()); });
    return is_model ? inspect_exported_model(path, file.text(), log) : inspect_weights(path, log);
  }
  if (raster_format(start)) return with_context(path, [&] { return inspect_image(path, log); });
  if (path.extension() == ".safetensors" || start[sizeof(uint64_t)] == '{') {
    const bool is_ours = parse_safetensors(read_file(path), path).metadata.contains(kCheckpointVersionKey);
    return is_ours ? inspect_checkpoint(path, log) : inspect_weights(path, log);
  }
  bad_input(
      "{} is not a checkpoint, a file of weights, an exported model, a JPEG, PNG, TIFF or BMP, a NIfTI volume, a point "
      "cloud, a mesh, or a netCDF-4 or HDF5 file; for a data set, name its folder",
      path.string());
}

ExitStatus run_inspect(const Arguments& arguments, const Context& context) {
  if (arguments.words.size() != 1) bad_input("trainer inspect takes one PATH, but got {}", arguments.words.size());
  const Path path = arguments.words.front();
  const auto output = context.world.comm.is_root() ? arguments.get("json") : std::nullopt;
  if (output) check_json_output(*output);
  const Json json =
      is_directory(path) ? inspect_data(path, arguments.has("verify"), context) : inspect_file(path, context.log);
  if (output) write_json(*output, json);
  return ExitStatus::finished;
}

}  // namespace

Command inspect_command() {
  return {"inspect",
          "Describe a data set, a checkpoint, weights, an exported model, an image, a volume, a point cloud, a mesh, "
          "or the variables of a netCDF-4 or HDF5 file",
          "PATH [--json FILE] [--verify]",
          "Example: trainer inspect data/fashion --verify",
          {{"json", "FILE", "Also write the description to this JSON file"},
           {"verify", "", "Read the whole data set and verify its checksums, using all ranks and cores"}},
          run_inspect};
}

}  // namespace lockstep
