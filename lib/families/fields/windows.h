#pragma once

#include "data_hdf5/reader.h"

namespace lockstep::fields {

/// A sample of the family. Its fields are those of the record that holds its target.
class Window : public StoredSample {
 public:
  Window(const Reader& records, int64_t index, int64_t steps_left)
      : steps_left(steps_left), records_(records), index_(index), own_(records.open(index)) {}

  /// The record that is so many time steps later, or earlier if that is negative.
  std::unique_ptr<StoredSample> step(int64_t offset) const { return records_.open(index_ + offset); }

  Shape shape(std::string_view field) const override { return own_->shape(field); }
  Array read(std::string_view field) const override { return own_->read(field); }
  std::string where() const override { return own_->where(); }

  int64_t steps_left;  ///< The steps from this one to the next gap in time, this one included.

 private:
  const Reader& records_;
  int64_t index_;
  std::unique_ptr<StoredSample> own_;
};

/// Returns a reader of Windows, in a fixed random order: one for each record that has `history` steps before it.
std::unique_ptr<Reader> read_windows(std::unique_ptr<Reader> records, int64_t history);

}  // namespace lockstep::fields
