#include "data_hdf5/lzf.h"

#include <algorithm>

#include "data_hdf5/library.h"
#include "lib/core/error.h"
#include "lib/formats/lzf.h"

namespace lockstep {
namespace {

constexpr H5Z_filter_t kLzf = 32000;

/// Decompresses one chunk, whose size h5py stores as the third filter parameter. Returns 0 on failure.
size_t filter(unsigned flags, size_t count, const unsigned* values, size_t bytes, size_t* capacity, void** buffer) {
  if ((flags & H5Z_FLAG_REVERSE) == 0 || count < 3) return 0;
  try {
    const auto plain = decompress_lzf({static_cast<const uint8_t*>(*buffer), bytes}, values[2]);
    void* const larger = plain ? H5resize_memory(*buffer, plain->size()) : nullptr;
    if (larger == nullptr) return 0;
    std::ranges::copy(*plain, static_cast<uint8_t*>(*buffer = larger));
    return *capacity = plain->size();
  } catch (const std::exception&) {
    return 0;
  }
}

}  // namespace

void register_lzf_filter() {
  const H5Z_class2_t lzf{H5Z_CLASS_T_VERS, kLzf,  /*encoder_present=*/0, /*decoder_present=*/1, "lzf", nullptr,
                         nullptr,          filter};
  hdf5::check(H5Zregister(&lzf));
}

}  // namespace lockstep
