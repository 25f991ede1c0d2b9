#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <vector>

namespace lockstep {

/// A thread-safe allocator for large CPU tensors. glibc returns large blocks to the system when they are freed, so the
/// next step has a page fault on every page again. The arena keeps freed blocks, on huge pages. It uses best fit and
/// merges adjacent free blocks, so memory freed by one layer can be reused by another of any size.
class Arena {
 public:
  static constexpr size_t kAlignment = 64;

  Arena() = default;
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  /// Throws OutOfHostMemory if the system has no more memory.
  void* allocate(size_t bytes);
  /// Frees a block. Returns false if the block is not from this arena.
  bool release(void* block);
  /// Returns the pages of the free blocks to the system.
  void trim();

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
