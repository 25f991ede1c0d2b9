#pragma once

// Huffman decoding takes over half the time of loading a photograph, and libjpeg decodes every coefficient above and
// beside a crop. This decoder replaces that one stage, and skips unwanted blocks two symbols at a time.

#include <array>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <vector>

#include <jpeglib.h>  // Needs <cstdio> first.

namespace lockstep {

class HuffmanDecoder {
 public:
  /// Call it after jpeg_start_decompress(). Returns null unless the file is one sequential scan without restart
  /// markers.
  static std::unique_ptr<HuffmanDecoder> for_scan(const jpeg_decompress_struct& info);

  /// Restricts decoding to the units (MCUs) that overlap these output columns.
  void keep_columns(const jpeg_decompress_struct& info, JDIMENSION left, JDIMENSION width);

  /// Decodes the next unit (MCU) into `blocks`, which must be zeroed, or skips the unit if `blocks` is null.
  void next_unit(JBLOCKROW* blocks);

  /// True if the data had an invalid code or ended early. The decoded output must then be discarded.
  bool has_failed() const { return failed_; }

 private:
  static constexpr int kLookahead = 11;

  /// A Huffman code, together with the value bits that follow it.
  struct Symbol {
    uint8_t bits = 0;  ///< Code bits plus value bits; 0 if the code is longer than the lookahead.
    uint8_t code_bits = 0;
    uint8_t value_bits = 0;
    uint8_t advance = 0;  ///< Coefficients to advance in the block; 64 for the end-of-block code.
  };
  /// One or two consecutive symbols, for skipping them with one lookup.
  struct Pair {
    uint8_t bits = 0;
    uint8_t advance = 0;
    /// The first symbol's advance; 0 if there is only one symbol, and 64 if it is unknown.
    uint16_t first_advance = 0;
  };
  struct Table {
    Table(const JHUFF_TBL& given, bool is_dc);
    Symbol long_symbol(uint64_t ahead) const;

    std::array<Symbol, 1 << kLookahead> symbols;
    std::array<Pair, 1 << kLookahead> pairs;
    std::vector<std::pair<uint32_t, Symbol>> long_codes;  // Keyed by the first 16-bit pattern after each code's range.
  };
  struct Block {
    const Table* dc;
    const Table* ac;
    int component;
  };
  /// A buffer of the scan's next bits, most significant first.
  struct Bits {
    const uint8_t* next = nullptr;
    uint64_t ahead = 0;
    unsigned count = 0;

    void refill();
    void drop(unsigned bits);
    int take_value(Symbol symbol);
  };

  const Table* table(const JHUFF_TBL* given, bool is_dc);
  bool copy_scan(const jpeg_source_mgr& source);
  Symbol peek(const Table& table, uint64_t ahead);

  std::vector<std::pair<const JHUFF_TBL*, std::unique_ptr<Table>>> tables_;
  std::vector<Block> blocks_;
  std::vector<uint8_t> scan_;
  size_t scan_bytes_ = 0;
  Bits bits_;
  std::array<unsigned, MAX_COMPS_IN_SCAN> last_dc_{};
  JDIMENSION units_in_row_ = 0;
  JDIMENSION column_ = 0;
  JDIMENSION first_kept_ = 0;
  JDIMENSION last_kept_ = ~0U;
  bool failed_ = false;
};

}  // namespace lockstep
