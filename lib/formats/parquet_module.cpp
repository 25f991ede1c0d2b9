// Built as lockstep-parquet.so, which parquet.cpp loads when it is first needed.

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_nested.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/io/memory.h>
#include <arrow/table.h>
#include <parquet/api/reader.h>
#include <parquet/arrow/writer.h>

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

std::shared_ptr<arrow::Array> to_array(const ParquetColumn& column, int64_t rows) {
  const auto numbers = std::make_shared<arrow::DoubleBuilder>();
  arrow::StringBuilder texts;
  arrow::ListBuilder lists(arrow::default_memory_pool(), numbers);
  arrow::ArrayBuilder* used = &texts;
  const int64_t each = std::ssize(column.numbers) / rows;
  if (each == 0) {
    PARQUET_THROW_NOT_OK(texts.AppendValues(column.texts));
  } else {
    used = each == 1 ? static_cast<arrow::ArrayBuilder*>(numbers.get()) : &lists;
    for (int64_t row = 0; row < rows; ++row) {
      if (each > 1) PARQUET_THROW_NOT_OK(lists.Append());
      PARQUET_THROW_NOT_OK(numbers->AppendValues(&column.numbers[row * each], each));
    }
  }
  std::shared_ptr<arrow::Array> array;
  PARQUET_THROW_NOT_OK(used->Finish(&array));
  return array;
}

}  // namespace

void lockstep_encode_parquet(const ParquetTable& table, std::string& bytes) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (const auto& [name, column] : table.columns)
    fields.push_back(arrow::field(name, arrays.emplace_back(to_array(column, table.rows))->type()));
  const auto file = arrow::io::BufferOutputStream::Create().ValueOrDie();
  PARQUET_THROW_NOT_OK(parquet::arrow::WriteTable(*arrow::Table::Make(arrow::schema(fields), arrays),
                                                  arrow::default_memory_pool(), file));
  bytes = file->Finish().ValueOrDie()->ToString();
}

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
