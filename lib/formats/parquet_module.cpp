// Built as lockstep-parquet.so, which parquet.cpp loads when it is first needed.

#include <arrow/io/memory.h>
#include <parquet/api/reader.h>

#include "lib/formats/parquet.h"

namespace lockstep {
namespace {

constexpr int64_t kMostRows = 1 << 22;

template <class Type>
void append(parquet::ColumnReader& untyped, ParquetColumn& column) {
  constexpr int64_t kBatch = 1024;
  auto& reader = dynamic_cast<parquet::TypedColumnReader<Type>&>(untyped);
  std::array<int16_t, kBatch> levels{};
  std::array<typename Type::c_type, kBatch> values{};
  while (reader.HasNext()) {
    int64_t count = 0;
    if (reader.ReadBatch(kBatch, levels.data(), nullptr, values.data(), &count) != count || count == 0)
      throw std::runtime_error("the column " + reader.descr()->name() + " has empty cells");
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (std::is_same_v<Type, parquet::ByteArrayType>) {
        column.texts.push_back(parquet::ByteArrayToString(values[i]));
      } else {
        column.numbers.push_back(static_cast<double>(values[i]));
      }
    }
    if (column.texts.size() + column.numbers.size() > kMostRows)
      throw std::runtime_error("more than " + std::to_string(kMostRows) + " rows");
  }
}

void append_any(parquet::ColumnReader& reader, ParquetColumn& column) {
  switch (reader.type()) {
    case parquet::Type::BYTE_ARRAY:
      return append<parquet::ByteArrayType>(reader, column);
    case parquet::Type::INT32:
      return append<parquet::Int32Type>(reader, column);
    case parquet::Type::INT64:
      return append<parquet::Int64Type>(reader, column);
    case parquet::Type::FLOAT:
      return append<parquet::FloatType>(reader, column);
    case parquet::Type::DOUBLE:
      return append<parquet::DoubleType>(reader, column);
    default:
      throw std::runtime_error("the column " + reader.descr()->name() + " holds neither numbers nor text");
  }
}

}  // namespace

void lockstep_read_parquet(const std::string& bytes, ParquetColumns& columns) {
  const auto file = parquet::ParquetFileReader::Open(
      std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(bytes)));
  for (auto& [name, column] : columns) {
    const int index = file->metadata()->schema()->ColumnIndex(name);
    if (index < 0) throw std::runtime_error("there is no column " + name);
    for (int group = 0; group < file->metadata()->num_row_groups(); ++group)
      append_any(*file->RowGroup(group)->Column(index), column);
  }
}

}  // namespace lockstep
