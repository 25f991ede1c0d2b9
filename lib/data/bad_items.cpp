#include "lib/data/bad_items.h"

#include <bit>

#include "lib/core/error.h"
#include "lib/data/pack.h"

namespace lockstep {
namespace {

class Selection : public Items {
 public:
  Selection(std::unique_ptr<Items> all, std::vector<int64_t> kept, int64_t typical_bytes)
      : all_(std::move(all)), kept_(std::move(kept)), typical_bytes_(typical_bytes) {}

  const Description& description() const override { return all_->description(); }
  const Survey* survey() const override { return all_->survey(); }
  bool keeps_order() const override { return all_->keeps_order(); }
  int64_t size() const override { return std::ssize(kept_); }
  int64_t typical_bytes() const override { return typical_bytes_; }
  uint64_t stamp(int64_t item) const override { return all_->stamp(kept_[item]); }
  Record convert(int64_t item) const override { return all_->convert(kept_[item]); }

 private:
  std::unique_ptr<Items> all_;
  std::vector<int64_t> kept_;
  int64_t typical_bytes_;
};

}  // namespace

SoundItems without_bad_items(std::unique_ptr<Items> items, World& world, Log& log) {
  // Each result is the record's size in bytes, or the error message.
  const std::vector<Json> results = survey_items(
      items->size(), 0,
      [&](int64_t item) -> Json {
        try {
          size_t bytes = 0;
          for (const Array& array : items->convert(item)) bytes += array.bytes.size();
          return bytes;
        } catch (const InputError& error) {
          return error.what();
        }
      },
      world, log);

  SoundItems sound;
  std::vector<int64_t> kept;
  uint64_t bytes = 0;
  for (int64_t item = 0; item < std::ssize(results); ++item) {
    if (results[item].is_string()) {
      sound.faults.push_back(results[item]);
    } else {
      kept.push_back(item);
      bytes += results[item].get<uint64_t>();
    }
  }
  if (kept.empty())
    bad_input("every item is bad, so there is nothing to pack; the first error is: {}", sound.faults.at(0));
  const auto typical_bytes = static_cast<int64_t>(std::bit_ceil(bytes / kept.size()));
  sound.items = sound.faults.empty() ? std::move(items)
                                     : std::make_unique<Selection>(std::move(items), std::move(kept), typical_bytes);
  return sound;
}

}  // namespace lockstep
