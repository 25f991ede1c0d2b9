#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <vector>

namespace lockstep {

/// Memory for large tensors. glibc returns such blocks to the system when they are freed, and the next step faults
/// every page in again. This keeps them, on huge pages. It takes the best fit and merges free neighbours, so memory
/// freed by one layer serves another of any size. Thread-safe.
class Arena {
 public:
  static constexpr size_t kAlignment = 64;

  Arena() = default;
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  /// Throws if the system has no more.
  void* allocate(size_t bytes);
  /// False if the block is not from this arena.
  bool release(void* block);

 private:
  void grow(size_t bytes);
  void add_free(char* start, size_t bytes);
  void remove_free(char* start, size_t bytes);

  std::mutex mutex_;
  std::vector<std::pair<void*, size_t>> mappings_;
  std::map<char*, size_t> used_;
  std::map<char*, size_t> free_by_address_;
  std::set<std::pair<size_t, char*>> free_by_size_;
};

}  // namespace lockstep
