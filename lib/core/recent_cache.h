#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>

namespace lockstep {

/// A thread-safe LRU cache. An evicted value stays alive while a caller holds its pointer.
template <class Key, class Value>
class RecentCache {
 public:
  explicit RecentCache(size_t capacity) : capacity_(capacity) {}

  /// Returns the cached value, or caches the shared_ptr that `make` returns. `make` runs without the lock, so two
  /// threads may both create a missing value.
  template <class Make>
  std::shared_ptr<const Value> get(const Key& key, const Make& make) {
    if (auto found = find(key)) return found;
    std::shared_ptr<const Value> made = make();
    const std::scoped_lock lock(mutex_);
    if (places_.contains(key)) return made;
    places_[key] = newest_first_.emplace(newest_first_.begin(), key, made);
    if (places_.size() > capacity_) {
      places_.erase(newest_first_.back().first);
      newest_first_.pop_back();
    }
    return made;
  }

 private:
  using Entries = std::list<std::pair<Key, std::shared_ptr<const Value>>>;

  std::shared_ptr<const Value> find(const Key& key) {
    const std::scoped_lock lock(mutex_);
    const auto place = places_.find(key);
    if (place == places_.end()) return nullptr;
    newest_first_.splice(newest_first_.begin(), newest_first_, place->second);
    return place->second->second;
  }

  size_t capacity_;
  std::mutex mutex_;
  Entries newest_first_;
  std::map<Key, typename Entries::iterator> places_;
};

}  // namespace lockstep
