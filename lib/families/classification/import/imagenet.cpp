#include <sstream>

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"
#include "lib/families/classification/import/devkit.h"
#include "lib/families/classification/import/image_files.h"
#include "lib/families/classification/import/importers.h"
#include "lib/families/classification/import/naming.h"
#include "lib/formats/image.h"
#include "lib/formats/raster.h"
#include "lib/formats/tar.h"

namespace lockstep::classification {
namespace {

/// Images that are read directly from one tar archive, without unpacking it.
class ArchivedImages : public Items {
 public:
  ArchivedImages(const Path& path, const Classes& classes)
      : file_(path, File::Mode::read), stamp_(stamp_file(path)), description_(describe_files(classes)) {}

  std::vector<TarMember> list(const std::optional<TarMember>& inner = {}) const {
    const std::string name = file_.path();
    std::vector<TarMember> members = list_tar(
        [&](int64_t offset, std::span<uint8_t> out) { file_.read_at(offset, out); },
        inner ? TarMember{name + ": " + inner->name, inner->offset, inner->size} : TarMember{name, 0, file_.size()});
    for (TarMember& member : members) member.name = Path(member.name).filename();
    std::erase_if(members, [](const TarMember& member) { return member.name.starts_with('.'); });
    std::ranges::sort(members, {}, &TarMember::name);
    return members;
  }
  void add(TarMember member, int64_t label) { images_.emplace_back(std::move(member), label); }
  void set_classes(const Classes& classes) { description_ = describe_files(classes); }

  const Description& description() const override { return description_; }
  int64_t size() const override { return std::ssize(images_); }
  int64_t typical_bytes() const override { return file_.size() / size(); }
  uint64_t stamp(int64_t item) const override {
    return make_key(stamp_, images_[item].first.offset, images_[item].second);
  }

  Record convert(int64_t item) const override {
    const auto& [member, label] = images_[item];
    Array image = Array::zeros(DType::uint8, {member.size});
    file_.read_at(member.offset, image.bytes);
    with_context(file_.path().string() + ": " + member.name, [&] { verify_image(image.bytes); });
    return {std::move(image), Array::of_integer(label), Array::of_text(member.name)};
  }

 private:
  File file_;
  Key stamp_;
  Description description_;
  std::vector<std::pair<TarMember, int64_t>> images_;
};

std::unique_ptr<Items> list_training(const Path& path, const std::optional<Devkit>& kit, const ImportRequest& request) {
  auto images = std::make_unique<ArchivedImages>(path, Classes{});
  std::vector<TarMember> classes = images->list();
  std::erase_if(classes, [](const TarMember& member) { return !member.name.ends_with(".tar"); });
  // The ranks share the work of reading a million tar headers. Text takes far less memory than JSON arrays.
  const std::vector<Json> listings = request.survey(std::ssize(classes), 0, [&](int64_t i) {
    std::string lines;
    for (const TarMember& member : images->list(classes[i])) {
      if (is_named_like_an_image(member.name))
        lines += fmt::format("{} {} {}\n", member.offset, member.size, member.name);
    }
    return lines;
  });

  Classes found;
  for (const TarMember& inner : classes) {
    const std::string id = found.names.emplace_back(Path(inner.name).stem());
    if (kit && !kit->labels.contains(id))
      bad_input("{} holds {}, but the devkit has no such class", path.string(), inner.name);
    std::istringstream lines(listings[found.count].get<std::string>());
    for (TarMember member; std::getline(lines >> member.offset >> member.size >> std::ws, member.name);)
      images->add({id + "/" + member.name, member.offset, member.size}, kit ? kit->labels.at(id) : found.count);
    ++found.count;
  }
  if (images->size() == 0) bad_input("{} holds no tar archives of images, such as n01440764.tar", path.string());
  images->set_classes(kit ? kit->classes : found);
  return images;
}

std::unique_ptr<Items> list_validation(const Path& path, const Devkit& kit, Log& log) {
  const auto label_of = [&](const std::string& name) {
    const std::string stem = Path(name).stem();
    const int64_t number = parse_integer(stem.substr(stem.rfind('_') + 1)).value_or(0);
    if (number < 1 || number > std::ssize(kit.validation_labels)) {
      bad_input("{}: {} is not named like ILSVRC2012_val_00000001.JPEG, with a number up to {}", path.string(), name,
                kit.validation_labels.size());
    }
    return kit.validation_labels[number - 1];
  };
  std::unique_ptr<Items> items;
  if (is_directory(path)) {
    std::vector<LabelledFile> files;
    for (const Path& name : list_files(path)) {
      if (is_named_like_an_image(name)) files.push_back({name, label_of(name)});
    }
    items = image_file_items(path, std::move(files), kit.classes);
  } else {
    auto images = std::make_unique<ArchivedImages>(path, kit.classes);
    for (const TarMember& member : images->list()) {
      if (is_named_like_an_image(member.name)) images->add(member, label_of(member.name));
    }
    items = std::move(images);
  }
  if (items->size() == 0) bad_input("{} holds no images", path.string());
  if (items->size() != std::ssize(kit.validation_labels))
    log.warn("{} has {}, but the devkit has labels for {}", path.string(), format_count(items->size(), "image"),
             kit.validation_labels.size());
  return items;
}

Splits list(const ImportRequest& request) {
  const auto first_of = [&](std::initializer_list<const char*> names) -> std::optional<Path> {
    for (const char* name : names) {
      if (exists(request.source / name)) return request.source / name;
    }
    return std::nullopt;
  };
  const auto training = is_directory(request.source) ? first_of({"ILSVRC2012_img_train.tar"}) : request.source;
  const auto validation = first_of({"ILSVRC2012_img_val.tar", "ILSVRC2012_img_val", "val"});
  std::optional<Path> devkit = request.option("devkit");
  if (!devkit) devkit = first_of({"ILSVRC2012_devkit_t12.tar.gz", "ILSVRC2012_devkit_t12"});
  if (!training && !validation) {
    bad_input(
        "{} has no ILSVRC2012_img_train.tar, ILSVRC2012_img_val.tar or val; for class folders, use trainer pack "
        "imagefolder",
        request.source.string());
  }
  if (validation && !devkit)
    bad_input("the labels of {} are in ILSVRC2012_devkit_t12.tar.gz; put that file in SOURCE, or name it with --devkit",
              validation->string());

  const auto kit = devkit ? std::optional(Devkit::read(*devkit)) : std::nullopt;
  Splits splits;
  if (training) splits["train"] = list_training(*training, kit, request);
  if (validation) splits["val"] = list_validation(*validation, kit.value(), request.log);
  return splits;
}

}  // namespace

Importer imagenet_importer() {
  return {
      "imagenet",
      "a folder with ILSVRC2012_img_train.tar, the validation images (their tar file or one folder), and the devkit",
      {{"devkit", "Path of ImageNet's ILSVRC2012_devkit_t12.tar.gz or its unpacked folder (default: in SOURCE)"}},
      list};
}

}  // namespace lockstep::classification
