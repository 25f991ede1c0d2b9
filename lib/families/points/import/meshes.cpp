#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/data/naming.h"
#include "lib/families/points/import/sources.h"
#include "lib/families/points/import/surface_sampler.h"
#include "lib/families/points/models/upsampler.h"
#include "lib/formats/raster.h"
#include "lib/formats/unread_formats.h"

namespace lockstep::points {
namespace {

Splits list(const ImportRequest& request) {
  const int64_t input_points = count_option(request, "input-points", 2048, kFewestPoints);
  const int64_t target_points =
      count_option(request, "target-points", Upsampler::kFactor * input_points, kFewestPoints);
  const bool is_folder = is_directory(request.source);
  std::vector<Source> sources;
  for (const Path& name : is_folder ? list_files(request.source) : std::vector{request.source.filename()}) {
    const Path path = is_folder ? request.source / name : request.source;
    if (!is_named_like_a_mesh(name)) {
      if (!is_named_like_an_image(name)) note_unread_format(path);  // Textures are no loss.
      continue;
    }
    Source& source = sources.emplace_back(Source::named(name));
    source.stamp = [=] { return make_key(stamp_file(path), input_points, target_points); };
    source.read = [=, key = hash_text(name.native())] {
      const Geometry mesh = read_geometry(path);
      return with_context(path, [&] { return sample_surface(mesh, input_points, target_points, key); });
    };
  }
  if (sources.empty()) bad_input("{} has no .off, .obj or .ply files", request.source.string());
  return make_splits(std::move(sources), request, input_points + target_points);
}

}  // namespace

Importer meshes_importer() {
  return {"meshes",
          "a folder with OFF, OBJ or PLY meshes at any depth",
          {{"input-points", "Number of points sampled from each mesh for the input cloud (default: 2048)"},
           {"target-points",
            "Number of points sampled from each mesh for the target cloud (default: 4 times --input-points)"},
           val_share_flag()},
          list};
}

}  // namespace lockstep::points
