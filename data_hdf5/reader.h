#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "data_hdf5/record.h"

namespace lockstep {

/// One sample, whose fields are read on demand. Damaged data is an InputError that names the file.
class StoredSample {
 public:
  virtual ~StoredSample() = default;

  virtual Shape shape(std::string_view field) const = 0;
  virtual Array read(std::string_view field) const = 0;
  /// Reads a box, which must lie inside the array. For a chunked field, only the chunks that overlap the box are read.
  virtual Array read_box(std::string_view field, const Shape& corner, const Shape& size) const;

  /// Returns a text such as "FILE, sample 12", for messages.
  virtual std::string where() const = 0;

 protected:
  void check_box(std::string_view field, const Shape& corner, const Shape& size) const;
};

/// One split of a data set. Any number of threads may use it at once.
class Reader {
 public:
  virtual ~Reader() = default;

  virtual int64_t size() const = 0;
  virtual const Description& description() const = 0;
  virtual std::string content_hash() const = 0;
  /// The split's folder, for messages.
  virtual std::string name() const = 0;

  /// The sample must not outlive the reader.
  virtual std::unique_ptr<StoredSample> open(int64_t index) const = 0;
};

/// The sample's field "name". If the split has no such field, it is the sample's index.
std::string name_of_sample(const Reader& split, int64_t index);

}  // namespace lockstep
