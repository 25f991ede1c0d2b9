#include "data_hdf5/container.h"

#include "data_hdf5/library.h"
#include "lib/core/error.h"
#include "lib/core/hash.h"

namespace lockstep {
namespace {

using namespace hdf5;

constexpr const char* kAttribute = "lockstep";

void set_file_access(hid_t access) {
  check(H5Pset_file_locking(access, false, true));  // Locks fail on many cluster file systems.
  check(H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V110));
}

hid_t stored_type(DType type) {
  switch (type) {
    case DType::uint8:
      return H5T_STD_U8LE;
    case DType::int8:
      return H5T_STD_I8LE;
    case DType::uint16:
      return H5T_STD_U16LE;
    case DType::int16:
      return H5T_STD_I16LE;
    case DType::int32:
      return H5T_STD_I32LE;
    case DType::int64:
      return H5T_STD_I64LE;
    case DType::float32:
      return H5T_IEEE_F32LE;
    case DType::float64:
      return H5T_IEEE_F64LE;
  }
  fail("unknown number type");
}

std::string data_name(const Field& field) { return "data/" + field.name; }
std::string chunk_checksums_name(const Field& field) { return "chunk_checksums/" + field.name; }

void create_dataset(hid_t file, const std::string& name, hid_t type, hsize_t length) {
  const Handle links(H5Pcreate(H5P_LINK_CREATE));
  check(H5Pset_create_intermediate_group(links, 1));
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  check(H5Pset_layout(creation, H5D_CONTIGUOUS));
  check(H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY));
  check(H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER));
  const Handle space(H5Screate_simple(1, &length, nullptr));
  const Handle dataset(H5Dcreate2(file, name.c_str(), type, space, links, creation, H5P_DEFAULT));
}

void create_table(hid_t file, const std::vector<Field>& fields, int64_t samples) {
  const RowLayout layout(fields);
  const Handle row(H5Tcreate(H5T_COMPOUND, layout.row_bytes()));
  const auto add = [&](const std::string& name, size_t word, hid_t type) {
    check(H5Tinsert(row, name.c_str(), word * sizeof(uint64_t), type));
  };
  for (size_t i = 0; i < fields.size(); ++i) {
    const Field& field = fields[i];
    const RowLayout::Columns& columns = layout.columns(i);
    if (field.dimensions == 0) {
      add(field.name, columns.value, stored_type(field.type));
      continue;
    }
    add(field.name + ".offset", columns.value, H5T_STD_I64LE);
    add(field.name + ".checksum", columns.checksum, H5T_STD_U64LE);
    if (!field.chunk.empty()) add(field.name + ".first_chunk", columns.first_chunk, H5T_STD_I64LE);
    const hsize_t dimensions = field.dimensions;
    add(field.name + ".shape", columns.shape, Handle(H5Tarray_create2(H5T_STD_I64LE, 1, &dimensions)));
  }
  add("checksum", layout.words() - 1, H5T_STD_U64LE);
  create_dataset(file, "samples", row, samples);
}

void write_attribute(hid_t file, const std::string& text) {
  const Handle type(H5Tcopy(H5T_C_S1));
  check(H5Tset_size(type, text.size() + 1));
  check(H5Tset_cset(type, H5T_CSET_UTF8));
  const Handle attribute(H5Acreate2(file, kAttribute, type, Handle(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT));
  check(H5Awrite(attribute, type, text.c_str()));
}

std::string read_attribute(hid_t file) {
  const Handle attribute(H5Aopen(file, kAttribute, H5P_DEFAULT));
  const Handle type(H5Aget_type(attribute));
  std::vector<char> text(H5Aget_storage_size(attribute) + 1);
  check(H5Aread(attribute, type, text.data()));
  return text.data();
}

int64_t offset_of(hid_t file, const std::string& name) {
  const haddr_t offset = H5Dget_offset(Handle(H5Dopen2(file, name.c_str(), H5P_DEFAULT)));
  return offset == HADDR_UNDEF ? 0 : static_cast<int64_t>(offset);  // An empty data set has no offset.
}

}  // namespace

void create_container(const Path& path, const Description& description, const ShardExtents& extents, uint64_t content,
                      uint64_t source) try {
  const auto lock = enter_library();
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  set_file_access(access);
  const Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access));
  const Json header = {
      {"version", description.version}, {"family", description.family}, {"fields", description.to_json()["fields"]},
      {"samples", extents.samples},     {"content", to_hex(content)},   {"source", to_hex(source)}};
  write_attribute(file, to_text(header));
  create_table(file, description.fields, extents.samples);
  for (size_t i = 0; i < description.fields.size(); ++i) {
    const Field& field = description.fields[i];
    if (field.dimensions > 0) create_dataset(file, data_name(field), stored_type(field.type), extents.elements[i]);
    if (!field.chunk.empty()) create_dataset(file, chunk_checksums_name(field), H5T_STD_U64LE, extents.chunks[i]);
  }
  check(H5Fflush(file, H5F_SCOPE_LOCAL));
} catch (const Hdf5Error& error) {
  fail("cannot write {}: {}", path.string(), error.what());
}

ShardInfo describe_container(const Path& path, const std::vector<Field>& fields) try {
  const auto lock = enter_library();
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  set_file_access(access);
  const Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access));
  const Json header = parse_json(read_attribute(file), path.string());
  ShardInfo info{.file = path.filename(),
                 .samples = header.at("samples"),
                 .bytes = static_cast<int64_t>(file_size(path)),
                 .content = from_hex(header.at("content").get<std::string>()),
                 .source = from_hex(header.at("source").get<std::string>())};
  info.offsets.table = offset_of(file, "samples");
  for (const Field& field : fields) {
    info.offsets.data.push_back(field.dimensions > 0 ? offset_of(file, data_name(field)) : 0);
    info.offsets.chunk_checksums.push_back(field.chunk.empty() ? 0 : offset_of(file, chunk_checksums_name(field)));
  }
  return info;
} catch (const Hdf5Error& error) {
  bad_input("{} is not a complete HDF5 shard: {}", path.string(), error.what());
}

}  // namespace lockstep
