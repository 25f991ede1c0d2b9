#pragma once

// The zip archives of torch.save and torch.export.save. A record's name leaves out the archive's one top folder.

#include <ATen/core/Tensor.h>

#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace caffe2::serialize {
class PyTorchStreamReader;
}

namespace lockstep {

/// A damaged archive makes any function throw a c10::Error.
class ZipRecords {
 public:
  /// `bytes` must outlive the object. Throws an InputError for an archive from a big-endian machine.
  explicit ZipRecords(std::string_view bytes);
  ~ZipRecords();
  ZipRecords(const ZipRecords&) = delete;
  ZipRecords& operator=(const ZipRecords&) = delete;

  static bool is_zip(std::string_view bytes) { return bytes.starts_with("PK\x03\x04"); }

  bool contains(const std::string& name) const;
  /// These throw an InputError, before they allocate anything, if the record claims to be larger than the archive could
  /// hold.
  int64_t size(const std::string& name) const;
  std::string text(const std::string& name) const;
  at::Tensor bytes(const std::string& name) const;

 private:
  size_t archive_bytes_;
  std::unique_ptr<caffe2::serialize::PyTorchStreamReader> reader_;
};

/// Returns a compressed archive of these records.
std::string zip_records(const std::map<std::string, std::string>& records);

}  // namespace lockstep
