#include "lib/formats/unread_formats.h"

#include <map>

#include "lib/core/error.h"
#include "lib/core/notices.h"
#include "lib/core/text.h"

namespace lockstep {

std::optional<std::string> explain_unread_format(const Path& path) {
  static const std::map<std::string, std::pair<const char*, const char*>> formats{
      {".las", {"a LAS point cloud", "PLY"}},
      {".laz", {"a compressed LAS point cloud", "PLY"}},
      {".e57", {"an E57 point cloud", "PLY"}},
      {".ptx", {"a PTX point cloud", "PLY"}},
      {".npz", {"an archive of NumPy arrays", ".npy or HDF5"}},
      {".stl", {"an STL mesh", "PLY"}},
      {".glb", {"a glTF mesh", "PLY"}},
      {".gltf", {"a glTF mesh", "PLY"}},
      {".fbx", {"an FBX mesh", "PLY"}},
      {".vtk", {"a VTK file", "PLY or NIfTI"}},
      {".dcm", {"a DICOM image", "NIfTI"}},
      {".nrrd", {"an NRRD volume", "NIfTI"}},
      {".mha", {"a MetaImage volume", "NIfTI"}},
      {".mhd", {"a MetaImage volume", "NIfTI"}},
      {".mgz", {"a FreeSurfer volume", "NIfTI"}},
      {".gif", {"a GIF image", "PNG"}},
      {".webp", {"a WebP image", "PNG"}},
      {".jp2", {"a JPEG 2000 image", "TIFF"}},
      {".heic", {"a HEIC image", "JPEG"}},
      {".avif", {"an AVIF image", "PNG"}},
      {".ppm", {"a Netpbm image", "PNG"}},
      {".pgm", {"a Netpbm image", "PNG"}},
      {".exr", {"an OpenEXR image", "TIFF"}},
      {".czi", {"a Zeiss CZI image", "TIFF"}},
      {".nd2", {"a Nikon ND2 image", "TIFF"}}};
  const auto found = formats.find(to_lower(path.extension().string()));
  if (found == formats.end()) return std::nullopt;
  return fmt::format("it is {}, which Lockstep does not read; convert it to {}", found->second.first,
                     found->second.second);
}

void refuse_unread_format(const Path& path) {
  if (const auto explanation = explain_unread_format(path)) bad_input("{}: {}", path.string(), *explanation);
}

bool note_unread_format(const Path& path) {
  const auto explanation = explain_unread_format(path);
  if (explanation) note_warning(*explanation, path, "skipped, because " + *explanation);
  return explanation.has_value();
}

}  // namespace lockstep
