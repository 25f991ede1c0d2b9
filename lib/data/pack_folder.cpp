#include "lib/data/pack_folder.h"

#include "lib/core/error.h"

namespace lockstep {
namespace {

std::string marker_text(const std::string& source) { return to_text({{"source", source}}) + "\n"; }

Path marker_in(const Path& folder) {
  make_folders(folder);
  return folder / kUnfinishedName;
}

}  // namespace

std::string shard_name(int64_t number) { return fmt::format("shard-{:06}.h5", number); }

void PackFolder::check_free(const Path& folder, const std::string& source) {
  if (!exists(folder) || (is_directory(folder) && std::filesystem::is_empty(folder))) return;
  if (!exists(folder / kUnfinishedName)) {
    bad_input("{} holds files that packing did not write; choose another -o", folder.string());
  }
  // An attempt that got no further than its marker has nothing to lose.
  if (exists(folder / shard_name(0)) && read_file(folder / kUnfinishedName) != marker_text(source)) {
    bad_input(
        "{} holds an unfinished pack of another source, named in its {}; finish or remove it, or choose another -o",
        folder.string(), kUnfinishedName);
  }
}

PackFolder::PackFolder(Path folder, const std::string& source)
    : folder_(std::move(folder)), marker_(marker_in(folder_), File::Mode::update) {
  if (!marker_.try_lock() || exists(folder_ / kManifestName))
    bad_input("another job is packing into {}; wait for it to finish, or choose another -o", folder_.string());
  const std::string text = marker_text(source);
  marker_.write_at(0, bytes_of(text));
  std::filesystem::resize_file(marker_.path(), text.size());
  marker_.sync();
  remove_temporaries(folder_);
}

void PackFolder::commit(const Manifest& manifest) {
  for (const ShardInfo& shard : manifest.shards) {
    // Opening a file, unlike stat, bypasses NFS's attribute cache.
    try {
      const File opened(folder_ / shard.file, File::Mode::read);
    } catch (const InputError& error) {
      bad_input("{}; the output of `trainer pack` must be on a file system that all ranks share", error.what());
    }
  }
  // An earlier attempt may have had more items.
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("shard-") && name.ends_with(".h5") && name > manifest.shards.back().file) remove(entry.path());
  }
  write_atomically(folder_ / kManifestName, manifest.to_text());
  remove(marker_.path());
}

}  // namespace lockstep
