#include <fmt/ranges.h>

#include "app/command.h"
#include "data_hdf5/shard_reader.h"
#include "lib/core/parallel.h"
#include "lib/core/text.h"
#include "lib/formats/image.h"
#include "lib/report/metrics_log.h"
#include "lib/train/checkpoint.h"

namespace lockstep {
namespace {

std::string shortened(const Json& value) {
  constexpr size_t kShown = 5;
  if (!value.is_array() || value.size() <= kShown) return to_text(value);
  return fmt::format("{} and {} more", to_text(Json(value.begin(), value.begin() + kShown)), value.size() - kShown);
}

/// Collective if it verifies.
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
                   format_bytes(manifest.bytes()), manifest.content_hash(), verify ? "; every checksum holds" : "");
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
  log.info("{}: {} checkpoint after step {}; its checksum holds", path.string(), state.data.value("family", ""),
           state.step);
  log.info("  {} of the model, weights hash {}; {} of the optimiser",
           format_count(std::ssize(checkpoint.model), "tensor"), hash, checkpoint.optimizer.size());
  log.info("  trained on data with the content hash {}", state.train_hash);
  if (!state.val.is_null()) log.info("  last validation: {}", format_scores(state.val));
  log.info("\n{}", trim(checkpoint.settings));
  return {{"kind", "checkpoint"}, {"family", state.data["family"]},   {"step", state.step},
          {"weights_hash", hash}, {"content_hash", state.train_hash}, {"val", state.val},
          {"best", state.best},   {"settings", checkpoint.settings}};
}

Json inspect_image(const Path& path, Log& log) {
  const std::string file = read_file(path);
  const Size size = with_context(path, [&] { return verify_image(bytes_of(file)); });
  log.info("{}: an image of {}x{} pixels that decodes whole", path.string(), size.width, size.height);
  return {{"kind", "image"}, {"width", size.width}, {"height", size.height}};
}

Json inspect_file(const Path& path, Log& log) {
  std::string start(9, '\0');
  File(path, File::Mode::read).read_some(writable_bytes_of(start));
  if (path.extension() == ".safetensors" || start.back() == '{') return inspect_checkpoint(path, log);
  if (start.starts_with("\xff\xd8") || start.starts_with("\x89PNG")) return inspect_image(path, log);
  bad_input("{} is not a checkpoint, a JPEG or a PNG; for a data set, name its folder", path.string());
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
          "Describe a data set, a checkpoint or an image",
          "PATH [--json FILE] [--verify]",
          "Example: trainer inspect data/fashion --verify",
          {{"json", "FILE", "Also write the description there"},
           {"verify", "", "Read all of a data set and check it, on all ranks and cores"}},
          run_inspect};
}

}  // namespace lockstep
