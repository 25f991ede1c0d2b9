// Before main(), LibTorch registers its operators in 60 MiB of small blocks, and the page faults for those take a fifth
// of the start-up time. This file puts that part of the heap on huge pages. Only a program can hold a .preinit_array,
// so the file belongs to no library.

#include <sys/mman.h>

#include <array>
#include <cstdlib>
#include <memory>

namespace {

void put_heap_on_huge_pages() {
  constexpr size_t kMiB = size_t{1} << 20;
  constexpr size_t kHugePage = 2 * kMiB;
  constexpr size_t kBlock = 30 * kMiB;
  // Once a large block has been freed, glibc serves smaller ones from the heap, and keeps up to twice its size of free
  // heap; see M_MMAP_THRESHOLD in mallopt(3). The compiler would remove these allocations without `volatile`.
  void* volatile large = std::malloc(kBlock + kMiB);
  std::free(large);
  const std::array<void* volatile, 2> blocks{std::malloc(kBlock), std::malloc(kBlock)};
  for (void* start : blocks) {
    size_t bytes = kBlock;
    if (start != nullptr && std::align(kHugePage, kHugePage, start, bytes) != nullptr)
      madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);  // Only advice, which a system may decline.
  }
  for (void* block : blocks) std::free(block);
}

// The loader calls the functions in this section before the constructors of any library.
[[gnu::section(".preinit_array"), gnu::used]] void (*const kBeforeLibraries)() = put_heap_on_huge_pages;

}  // namespace
