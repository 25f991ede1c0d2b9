#include "data_hdf5/result_file.h"

#include <algorithm>
#include <cmath>

#include "data_hdf5/library.h"
#include "lib/core/error.h"

namespace lockstep {

using hdf5::check;
using hdf5::Handle;

namespace {

hid_t native_type(DType type) {
  if (type == DType::float32) return H5T_NATIVE_FLOAT;
  return type == DType::float64 ? H5T_NATIVE_DOUBLE : H5T_NATIVE_INT64;
}

hid_t make_space(const Shape& shape) {
  const std::vector<hsize_t> size(shape.begin(), shape.end());
  return H5Screate_simple(static_cast<int>(size.size()), size.data(), nullptr);
}

}  // namespace

struct Hdf5ResultFile::Opened {
  explicit Opened(hid_t id) : file(id) {}
  Handle file;
};

template <class Action>
void Hdf5ResultFile::call(const Action& action) try {
  const auto lock = hdf5::enter_library();
  action();
} catch (const hdf5::Hdf5Error& error) {
  fail("cannot write {}: {}", path_.string(), error.what());
}

Hdf5ResultFile::Hdf5ResultFile(const Path& path) : path_(path), out_(path) {
  call([&] {
    const Handle access(H5Pcreate(H5P_FILE_ACCESS));
    // Many cluster file systems have no locks, and nobody else knows this file yet.
    check(H5Pset_file_locking(access, /*use_file_locking=*/false, /*ignore_when_disabled=*/true));
    opened_ = std::make_unique<Opened>(H5Fcreate(out_.file().path().c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access));
  });
}

Hdf5ResultFile::~Hdf5ResultFile() {
  const auto lock = hdf5::enter_library();
  opened_.reset();
}

void Hdf5ResultFile::add(const std::string& name, DType type, const Shape& shape,
                         std::span<const std::string_view> pieces) {
  constexpr size_t kBytesAtOnce = 16 << 20;
  call([&] {
    const hid_t number = native_type(type);
    std::vector<hsize_t> size(shape.begin(), shape.end());
    std::vector<hsize_t> corner(shape.size());
    const int rank = static_cast<int>(shape.size());
    const Handle space(H5Screate_simple(rank, size.data(), nullptr));
    const Handle array(H5Dcreate2(opened_->file, name.c_str(), number, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    const int64_t row_bytes = size_of(type) * count_elements({shape.begin() + 1, shape.end()});
    std::string rows;
    for (size_t i = 0; i < pieces.size(); ++i) {
      rows += pieces[i];
      if (rows.size() < kBytesAtOnce && i + 1 < pieces.size()) continue;
      size[0] = rows.size() / row_bytes;
      check(H5Sselect_hyperslab(space, H5S_SELECT_SET, corner.data(), nullptr, size.data(), nullptr));
      check(H5Dwrite(array, number, Handle(H5Screate_simple(rank, size.data(), nullptr)), space, H5P_DEFAULT,
                     rows.data()));
      corner[0] += size[0];
      rows.clear();
    }
  });
}

void Hdf5ResultFile::add_texts(const std::string& name, const std::vector<std::string>& texts) {
  std::vector<const char*> pointers(texts.size());
  std::ranges::transform(texts, pointers.begin(), &std::string::c_str);
  call([&] {
    const Handle type(H5Tcopy(H5T_C_S1));
    check(H5Tset_size(type, H5T_VARIABLE));
    check(H5Tset_cset(type, H5T_CSET_UTF8));
    const hsize_t count = texts.size();
    const Handle space(H5Screate_simple(1, &count, nullptr));
    const Handle array(H5Dcreate2(opened_->file, name.c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    check(H5Dwrite(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, static_cast<const void*>(pointers.data())));
  });
}

void Hdf5ResultFile::add_empty(const std::string& name, DType type, const Shape& shape, const Json& attributes,
                               const std::vector<std::string>& dimensions) {
  call([&] {
    const hid_t file = opened_->file;
    const Handle link(H5Pcreate(H5P_LINK_CREATE));
    check(H5Pset_create_intermediate_group(link, 1));
    const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
    const float missing = NAN;
    check(H5Pset_fill_value(creation, H5T_NATIVE_FLOAT, &missing));
    check(H5Pset_obj_track_times(creation, false));
    const Handle array(
        H5Dcreate2(file, name.c_str(), native_type(type), Handle(make_space(shape)), link, creation, H5P_DEFAULT));
    if (type == DType::float32) check(H5LTset_attribute_float(file, name.c_str(), "_FillValue", &missing, 1));
    for (const auto& [key, value] : attributes.items()) {
      if (value.is_string()) {
        check(H5LTset_attribute_string(file, name.c_str(), key.c_str(), value.get<std::string>().c_str()));
      } else {
        const double number = value;
        check(H5LTset_attribute_double(file, name.c_str(), key.c_str(), &number, 1));
      }
    }
    for (unsigned axis = 0; axis < dimensions.size(); ++axis)
      check(H5DSattach_scale(array, Handle(H5Dopen2(file, dimensions[axis].c_str(), H5P_DEFAULT)), axis));
  });
}

void Hdf5ResultFile::write_box(const std::string& name, const Shape& corner, const Shape& size, DType type,
                               const void* values) {
  call([&] {
    const Handle array(H5Dopen2(opened_->file, name.c_str(), H5P_DEFAULT));
    const Handle space(H5Dget_space(array));
    const std::vector<hsize_t> start(corner.begin(), corner.end());
    const std::vector<hsize_t> extents(size.begin(), size.end());
    if (!size.empty())
      check(H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, extents.data(), nullptr));
    check(H5Dwrite(array, native_type(type), Handle(make_space(size)), space, H5P_DEFAULT, values));
  });
}

void Hdf5ResultFile::make_dimension(const std::string& name, const std::string& label) {
  call([&] { check(H5DSset_scale(Handle(H5Dopen2(opened_->file, name.c_str(), H5P_DEFAULT)), label.c_str())); });
}

void Hdf5ResultFile::commit() {
  call([&] {
    check(H5Fflush(opened_->file, H5F_SCOPE_GLOBAL));
    opened_.reset();
  });
  out_.commit();
}

}  // namespace lockstep
