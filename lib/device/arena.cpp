#include "lib/device/arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <memory>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace lockstep {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

}  // namespace

Arena::~Arena() {
  for (const auto& [start, bytes] : mappings_) munmap(start, bytes);
}

void* Arena::allocate(size_t bytes) {
  bytes = (bytes + kAlignment - 1) / kAlignment * kAlignment;
  const std::scoped_lock lock(mutex_);
  if (free_by_size_.empty() || free_by_size_.rbegin()->first < bytes) grow(bytes);
  const auto [size, start] = *free_by_size_.lower_bound({bytes, nullptr});
  remove_free(start, size);
  if (size > bytes) add_free(start + bytes, size - bytes);
  used_[start] = bytes;
  return start;
}

bool Arena::release(void* block) {
  const std::scoped_lock lock(mutex_);
  auto* start = static_cast<char*>(block);
  const auto used = used_.extract(start);
  if (used.empty()) return false;
  size_t bytes = used.mapped();
  if (const auto after = free_by_address_.find(start + bytes); after != free_by_address_.end()) {
    bytes += after->second;
    remove_free(after->first, after->second);
  }
  if (const auto next = free_by_address_.lower_bound(start); next != free_by_address_.begin()) {
    if (const auto [before, before_bytes] = *std::prev(next); before + before_bytes == start) {
      remove_free(before, before_bytes);
      start = before;
      bytes += before_bytes;
    }
  }
  add_free(start, bytes);
  return true;
}

void Arena::trim() {
  const std::scoped_lock lock(mutex_);
  for (auto [free_start, bytes] : free_by_address_) {
    void* start = free_start;
    if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
      madvise(start, bytes / kHugePage * kHugePage, MADV_DONTNEED);
  }
}

// Pages cost nothing until they are touched, so large mappings waste no memory and fragment less.
void Arena::grow(size_t bytes) {
  constexpr size_t kSmallestMapping = size_t{256} << 20;
  bytes = std::max(bytes, kSmallestMapping);
  size_t mapped = bytes + kHugePage;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    throw OutOfHostMemory(fmt::format(
        "out of memory: the system refused {} more; a smaller train.micro_batch or validate.batch needs less",
        format_bytes(static_cast<int64_t>(bytes))));
  }
  mappings_.emplace_back(start, mapped);
  madvise(start, mapped, MADV_HUGEPAGE);  // Only advice, which a system may decline.
  add_free(static_cast<char*>(std::align(kHugePage, bytes, start, mapped)), bytes);
}

void Arena::add_free(char* start, size_t bytes) {
  free_by_address_[start] = bytes;
  free_by_size_.emplace(bytes, start);
}

void Arena::remove_free(char* start, size_t bytes) {
  free_by_address_.erase(start);
  free_by_size_.erase({bytes, start});
}

}  // namespace lockstep
