#include "lib/formats/jpeg_huffman.h"

#include <algorithm>
#include <cstring>

namespace lockstep {
namespace {

constexpr int kPlaces = DCTSIZE2;

/// Maps zigzag order to row-major order. Positions past the end, which only zeros or bad data reach, map to the last
/// one.
constexpr auto kNatural = [] {
  std::array<uint8_t, 2 * kPlaces> natural{};
  natural.fill(kPlaces - 1);
  for (int place = 0, diagonal = 0; diagonal < 2 * DCTSIZE - 1; ++diagonal) {
    for (int i = 0; i <= diagonal; ++i) {
      const int row = diagonal % 2 == 0 ? diagonal - i : i;
      if (row < DCTSIZE && diagonal - row < DCTSIZE) natural[place++] = row * DCTSIZE + diagonal - row;
    }
  }
  return natural;
}();

}  // namespace

// libjpeg has checked the table: its codes fit their lengths, and a DC value has at most 15 bits.
HuffmanDecoder::Table::Table(const JHUFF_TBL& given, bool is_dc) {
  uint32_t code = 0;  // Left-aligned in 16 bits.
  for (int length = 1, index = 0; length <= 16; ++length) {
    for (int i = 0; i < given.bits[length]; ++i, code += 1 << (16 - length)) {
      const int zeros = given.huffval[index] >> 4;
      const int size = given.huffval[index++] & 15;
      const bool ends_block = !is_dc && size == 0 && zeros != 15;
      const Symbol symbol{static_cast<uint8_t>(length + size), static_cast<uint8_t>(length), static_cast<uint8_t>(size),
                          static_cast<uint8_t>(ends_block ? kPlaces : zeros + 1)};
      if (length <= kLookahead) {
        std::fill_n(&symbols[code >> (16 - kLookahead)], 1 << (kLookahead - length), symbol);
      } else {
        long_codes.emplace_back(code + (1 << (16 - length)), symbol);
      }
    }
  }
  for (size_t ahead = 0; !is_dc && ahead < pairs.size(); ++ahead) {
    const Symbol first = symbols[ahead];
    const Symbol second = symbols[(ahead << first.bits) % symbols.size()];
    const bool both = first.advance < kPlaces && second.bits != 0 && first.bits + second.code_bits <= kLookahead;
    pairs[ahead] = both ? Pair{static_cast<uint8_t>(first.bits + second.bits),
                               static_cast<uint8_t>(first.advance + second.advance), first.advance}
                        : Pair{first.bits, first.advance, static_cast<uint16_t>(first.bits == 0 ? kPlaces : 0)};
  }
}

HuffmanDecoder::Symbol HuffmanDecoder::Table::long_symbol(uint64_t ahead) const {
  const auto found = std::ranges::upper_bound(long_codes, ahead >> 48, {}, &std::pair<uint32_t, Symbol>::first);
  return found != long_codes.end() ? found->second : Symbol();
}

// Refills the buffer to at least 56 bits, without a branch.
inline void HuffmanDecoder::Bits::refill() {
  uint64_t word = 0;
  std::memcpy(&word, next, sizeof word);
  ahead |= __builtin_bswap64(word) >> count;
  next += (63 - count) / 8;
  count |= 56;
}

inline void HuffmanDecoder::Bits::drop(unsigned bits) {
  ahead <<= bits;
  count -= bits;
}

// Values that begin with a 0 are the negative ones.
inline int HuffmanDecoder::Bits::take_value(Symbol symbol) {
  const uint64_t value = ahead << symbol.code_bits;
  drop(symbol.bits);
  const auto negative = static_cast<uint64_t>(~static_cast<int64_t>(value) >> 63);
  const uint64_t magnitude = (value ^ negative) >> 1 >> (63 - symbol.value_bits);
  return static_cast<int>((magnitude ^ negative) - negative);
}

inline HuffmanDecoder::Symbol HuffmanDecoder::peek(const Table& table, uint64_t ahead) {
  Symbol symbol = table.symbols[ahead >> (64 - kLookahead)];
  if (symbol.bits != 0) [[likely]]
    return symbol;
  symbol = table.long_symbol(ahead);
  if (symbol.bits != 0) return symbol;
  failed_ = true;
  return {.advance = kPlaces};
}

std::unique_ptr<HuffmanDecoder> HuffmanDecoder::for_scan(const jpeg_decompress_struct& info) {
  if (info.progressive_mode != 0 || info.arith_code != 0 || info.restart_interval != 0 || info.data_precision != 8 ||
      info.comps_in_scan != info.num_components || info.Ss != 0 || info.Se != kPlaces - 1) {
    return nullptr;
  }
  auto decoder = std::make_unique<HuffmanDecoder>();
  if (!decoder->copy_scan(*info.src)) return nullptr;
  for (int block = 0; block < info.blocks_in_MCU; ++block) {
    const jpeg_component_info& component = *info.cur_comp_info[info.MCU_membership[block]];
    decoder->blocks_.push_back({decoder->table(info.dc_huff_tbl_ptrs[component.dc_tbl_no], /*is_dc=*/true),
                                decoder->table(info.ac_huff_tbl_ptrs[component.ac_tbl_no], /*is_dc=*/false),
                                info.MCU_membership[block]});
  }
  decoder->units_in_row_ = info.MCUs_per_row;
  return decoder;
}

const HuffmanDecoder::Table* HuffmanDecoder::table(const JHUFF_TBL* given, bool is_dc) {
  for (const auto& [source, made] : tables_) {
    if (source == given) return made.get();
  }
  return tables_.emplace_back(given, std::make_unique<Table>(*given, is_dc)).second.get();
}

// Copies the scan without the zero byte that follows each 0xff. Returns false unless the end-of-image marker follows
// it.
bool HuffmanDecoder::copy_scan(const jpeg_source_mgr& source) {
  constexpr size_t kLongestUnit = D_MAX_BLOCKS_IN_MCU * kPlaces * 4 + 32;
  scan_.resize(source.bytes_in_buffer + kLongestUnit);
  bits_.next = scan_.data();
  const uint8_t* const end = source.next_input_byte + source.bytes_in_buffer;
  for (const uint8_t* from = source.next_input_byte;;) {
    const auto* mark = static_cast<const uint8_t*>(std::memchr(from, 0xff, end - from));
    if (mark == nullptr || mark + 1 == end) return false;
    std::copy(from, mark + 1, &scan_[scan_bytes_]);
    scan_bytes_ += mark - from;
    if (mark[1] != 0) return mark[1] == JPEG_EOI;
    ++scan_bytes_;
    from = mark + 2;
  }
}

void HuffmanDecoder::keep_columns(const jpeg_decompress_struct& info, JDIMENSION left, JDIMENSION width) {
  const JDIMENSION unit = DCTSIZE / info.scale_denom * (info.comps_in_scan == 1 ? 1 : info.max_h_samp_factor);
  first_kept_ = left / unit;
  last_kept_ = (left + width - 1) / unit;
}

void HuffmanDecoder::next_unit(JBLOCKROW* blocks) {
  if (failed_) return;
  if (column_ < first_kept_ || column_ > last_kept_) blocks = nullptr;
  if (++column_ == units_in_row_) column_ = 0;

  Bits bits = bits_;  // A copy stays in registers.
  for (const Block& block : blocks_) {
    bits.refill();
    const unsigned dc = last_dc_[block.component] += bits.take_value(peek(*block.dc, bits.ahead));
    const Table& ac = *block.ac;
    if (blocks != nullptr) {
      JCOEF* const coefficients = **blocks++;
      coefficients[0] = static_cast<JCOEF>(dc);
      for (unsigned place = 1; place < kPlaces;) {
        bits.refill();
        const Symbol symbol = peek(ac, bits.ahead);
        place += symbol.advance;
        coefficients[kNatural[place - 1]] = static_cast<JCOEF>(bits.take_value(symbol));
      }
      continue;
    }
    for (unsigned place = 1; place < kPlaces;) {
      bits.refill();
      if (const Pair pair = ac.pairs[bits.ahead >> (64 - kLookahead)]; place + pair.first_advance < kPlaces)
          [[likely]] {
        place += pair.advance;
        bits.drop(pair.bits);
      } else {
        const Symbol symbol = peek(ac, bits.ahead);
        place += symbol.advance;
        bits.drop(symbol.bits);
      }
    }
  }
  bits_ = bits;
  if (static_cast<size_t>(8 * (bits.next - scan_.data())) - bits.count > 8 * scan_bytes_) failed_ = true;
}

}  // namespace lockstep
