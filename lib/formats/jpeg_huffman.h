#pragma once

// Huffman decoding is over half of loading a photograph, and libjpeg decodes every coefficient above and beside a crop.
// This decoder takes that one stage over: it passes over what is not wanted, two symbols at a time.

#include <array>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <vector>

#include <jpeglib.h>  // Needs <cstdio> first.

namespace lockstep {

class HuffmanDecoder {
 public:
  /// Call it after jpeg_start_decompress(). Null unless the file is one sequential scan without restart markers.
  static std::unique_ptr<HuffmanDecoder> for_scan(const jpeg_decompress_struct& info);

  /// Only units that meet these output columns are decoded from now on.
  void keep_columns(const jpeg_decompress_struct& info, JDIMENSION left, JDIMENSION width);

  /// Takes the next unit (MCU) into `blocks`, which hold zeros, or passes over it if that is null.
  void next_unit(JBLOCKROW* blocks);

  /// True if the data had a bad code or ended early. What was decoded is then of no use.
  bool has_failed() const { return failed_; }

 private:
  static constexpr int kLookahead = 11;

  /// A code with the bits of the value that follow it.
  struct Symbol {
    uint8_t bits = 0;  ///< Of both; 0 where the code is longer than the lookahead.
    uint8_t code_bits = 0;
    uint8_t value_bits = 0;
    uint8_t advance = 0;  ///< Places in the block; 64 at its end.
  };
  /// One or two symbols, to pass over them.
  struct Pair {
    uint8_t bits = 0;
    uint8_t advance = 0;
    uint16_t first_advance = 0;  ///< 0 if it is one symbol, and 64 if it is not known.
  };
  struct Table {
    Table(const JHUFF_TBL& given, bool is_dc);
    Symbol long_symbol(uint64_t ahead) const;

    std::array<Symbol, 1 << kLookahead> symbols;
    std::array<Pair, 1 << kLookahead> pairs;
    std::vector<std::pair<uint32_t, Symbol>> long_codes;  // Each with the first 16 bits that are past it.
  };
  struct Block {
    const Table* dc;
    const Table* ac;
    int component;
  };
  /// The next bits of the scan, from the top down.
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
