#include "lib/weights/zip_records.h"

#include <ATen/ATen.h>
#include <caffe2/serialize/inline_container.h>

#include "lib/core/error.h"

namespace lockstep {
namespace {

/// LibTorch's own reader of memory does not check its bounds.
struct BoundedBytes : caffe2::serialize::ReadAdapterInterface {
  explicit BoundedBytes(std::string_view bytes) : bytes(bytes) {}
  size_t size() const override { return bytes.size(); }
  size_t read(uint64_t place, void* out, size_t count, const char* /*what*/) const override {
    return place < bytes.size() ? bytes.copy(static_cast<char*>(out), count, place) : 0;
  }
  std::string_view bytes;
};

}  // namespace

ZipRecords::ZipRecords(std::string_view bytes)
    : archive_bytes_(bytes.size()),
      reader_(std::make_unique<caffe2::serialize::PyTorchStreamReader>(std::make_shared<BoundedBytes>(bytes))) {
  if (contains("byteorder") && text("byteorder") != "little") bad_input("it was saved on a big-endian machine");
}

ZipRecords::~ZipRecords() = default;

bool ZipRecords::contains(const std::string& name) const { return reader_->hasRecord(name); }

int64_t ZipRecords::size(const std::string& name) const {
  constexpr size_t kBestCompression = 1032;  // Of the deflate format.
  const size_t bytes = reader_->getRecordSize(name);
  if (bytes / kBestCompression > archive_bytes_) bad_input("it is damaged: its record {} claims {} bytes", name, bytes);
  return static_cast<int64_t>(bytes);
}

std::string ZipRecords::text(const std::string& name) const {
  std::string text(size(name), '\0');
  if (!text.empty()) reader_->getRecord(name, text.data(), text.size());
  return text;
}

at::Tensor ZipRecords::bytes(const std::string& name) const {
  at::Tensor bytes = at::empty({size(name)}, at::kByte);
  if (bytes.numel() > 0) reader_->getRecord(name, bytes.data_ptr(), bytes.numel());
  return bytes;
}

std::string zip_records(const std::map<std::string, std::string>& records) {
  std::string file;
  caffe2::serialize::PyTorchStreamWriter archive([&](const void* bytes, size_t count) {
    file.append(static_cast<const char*>(bytes), count);
    return count;
  });
  for (const auto& [name, bytes] : records) archive.writeRecord(name, bytes.data(), bytes.size(), /*compress=*/true);
  archive.writeEndOfFile();
  return file;
}

}  // namespace lockstep
