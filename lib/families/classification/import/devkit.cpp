#include "lib/families/classification/import/devkit.h"

#include <sstream>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/formats/input_stream.h"
#include "lib/formats/matlab.h"
#include "lib/formats/tar.h"

namespace lockstep::classification {
namespace {

constexpr int64_t kMostBytes = 64 << 20;  // The real development kit has 5 MiB.

std::string read_from_kit(const Path& kit, const std::string& name) {
  if (is_directory(kit)) return read_file(kit / name, kMostBytes);
  std::vector<uint8_t> archive(kMostBytes);
  archive.resize(InputStream(kit).read(archive));
  const auto read = [&](int64_t offset, std::span<uint8_t> out) {
    std::copy_n(archive.begin() + offset, out.size(), out.begin());
  };
  for (const TarMember& member : list_tar(read, {kit, 0, std::ssize(archive)})) {
    if (member.name.ends_with(name))
      return {archive.begin() + member.offset, archive.begin() + member.offset + member.size};
  }
  bad_input("{} has no {}; expected ILSVRC2012_devkit_t12.tar.gz or the folder that it unpacks to", kit.string(), name);
}

}  // namespace

Devkit Devkit::read(const Path& path) {
  constexpr const char* kClasses = "data/meta.mat";
  constexpr const char* kTruth = "data/ILSVRC2012_validation_ground_truth.txt";
  const std::string table = read_from_kit(path, kClasses);
  std::map<std::string, std::map<std::string, std::string>> leaves;
  for (auto& row : with_context(path / kClasses, [&] { return parse_matlab_table(table); })) {
    if (row["num_children"] == "0") leaves[row["WNID"]] = row;
  }
  if (leaves.empty()) bad_input("{} lists no classes", (path / kClasses).string());

  Devkit kit;
  std::map<std::string, int64_t> by_own_number;
  for (auto& [id, row] : leaves) {
    kit.labels[id] = by_own_number[row["ILSVRC2012_ID"]] = kit.classes.count++;
    kit.classes.names.push_back(fmt::format("{} ({})", row["words"].substr(0, row["words"].find(',')), id));
  }
  std::istringstream truth(read_from_kit(path, kTruth));
  for (std::string number; truth >> number;) {
    if (!by_own_number.contains(number))
      bad_input("{}:{}: {} has no class {}", (path / kTruth).string(), kit.validation_labels.size() + 1, kClasses,
                number);
    kit.validation_labels.push_back(by_own_number[number]);
  }
  return kit;
}

}  // namespace lockstep::classification
