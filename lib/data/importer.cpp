#include "lib/data/importer.h"

#include "lib/core/error.h"
#include "lib/core/hash.h"

namespace lockstep {
namespace {

class JoinedItems : public Items {
 public:
  explicit JoinedItems(Splits parts) : parts_(std::move(parts)) {
    for (const auto& [name, part] : parts_) {
      if (part->description().to_json() != first().description().to_json()) {
        bad_input(
            "the splits '{}' and '{}' differ in their fields or attributes, so --split cannot join them; pack them "
            "separately",
            parts_.begin()->first, name);
      }
      size_ += part->size();
    }
  }

  const Description& description() const override { return first().description(); }
  int64_t size() const override { return size_; }
  int64_t typical_bytes() const override { return first().typical_bytes(); }
  uint64_t stamp(int64_t item) const override { return ask(&Items::stamp, item); }
  Record convert(int64_t item) const override { return ask(&Items::convert, item); }
  const Survey* survey() const override { return first().survey(); }
  bool keeps_order() const override { return first().keeps_order(); }

 private:
  const Items& first() const { return *parts_.begin()->second; }

  template <class Answer>
  Answer ask(Answer (Items::*question)(int64_t) const, int64_t item) const {
    auto part = parts_.begin();
    for (; item >= part->second->size(); ++part) item -= part->second->size();
    return (*part->second.*question)(item);
  }

  Splits parts_;
  int64_t size_ = 0;
};

class UnpackedReader : public Reader {
 public:
  UnpackedReader(std::unique_ptr<Items> items, std::string name) : items_(std::move(items)), name_(std::move(name)) {}

  int64_t size() const override { return items_->size(); }
  const Description& description() const override { return items_->description(); }
  std::string name() const override { return name_; }

  // A generator's last stamp depends on all its settings.
  std::string content_hash() const override {
    return to_hex(hash_text(to_text(description().to_json()), items_->stamp(size() - 1)));
  }

  std::unique_ptr<StoredSample> open(int64_t index) const override {
    return std::make_unique<UnpackedSample>(description(), items_->convert(index),
                                            fmt::format("{}, sample {}", name_, index));
  }

 private:
  std::unique_ptr<Items> items_;
  std::string name_;
};

}  // namespace

std::vector<Json> survey_on_this_thread(int64_t count, int64_t /*bytes*/, const std::function<Json(int64_t)>& measure) {
  std::vector<Json> results(count);
  for (int64_t i = 0; i < count; ++i) results[i] = measure(i);
  return results;
}

std::vector<Importer> with_review(const Review& review, std::vector<Importer> importers) {
  for (Importer& importer : importers) importer.review = review;
  return importers;
}

std::unique_ptr<Items> join_splits(Splits splits) { return std::make_unique<JoinedItems>(std::move(splits)); }

std::unique_ptr<Reader> read_unpacked(std::unique_ptr<Items> items, std::string name) {
  return std::make_unique<UnpackedReader>(std::move(items), std::move(name));
}

}  // namespace lockstep
