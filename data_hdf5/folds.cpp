#include "data_hdf5/folds.h"

#include "lib/core/error.h"
#include "lib/core/hash.h"

namespace lockstep {
namespace {

class Selection : public Reader {
 public:
  Selection(std::unique_ptr<Reader> whole, std::vector<int64_t> indices, int64_t fold)
      : whole_(std::move(whole)), indices_(std::move(indices)), fold_(fold) {}

  int64_t size() const override { return std::ssize(indices_); }
  const Description& description() const override { return whole_->description(); }
  std::string content_hash() const override {
    return to_hex(hash_bytes(bytes_of(indices_), hash_text(whole_->content_hash())));
  }
  std::string name() const override { return fmt::format("{} (fold {})", whole_->name(), fold_); }
  std::unique_ptr<StoredSample> open(int64_t index) const override { return whole_->open(indices_.at(index)); }

 private:
  std::unique_ptr<Reader> whole_;
  std::vector<int64_t> indices_;
  int64_t fold_;
};

}  // namespace

std::unique_ptr<Reader> select_fold(std::unique_ptr<Reader> whole, const char* field, int64_t fold) {
  const int64_t folds = whole->description().attributes.value("folds", int64_t{0});
  if (fold >= folds) bad_input("data.fold is {}, but {} has {} folds, counted from 0", fold, whole->name(), folds);
  std::vector<int64_t> indices;
  for (int64_t i = 0; i < whole->size(); ++i) {
    if ((whole->open(i)->read(field).integer() >> fold & 1) != 0) indices.push_back(i);
  }
  if (indices.empty())
    bad_input("data.fold is {}, but no sample of {} lists that fold in its field {}", fold, whole->name(), field);
  return std::make_unique<Selection>(std::move(whole), std::move(indices), fold);
}

}  // namespace lockstep
