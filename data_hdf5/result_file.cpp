#include "data_hdf5/result_file.h"

#include <algorithm>

#include "data_hdf5/library.h"
#include "lib/core/error.h"

namespace lockstep {

using hdf5::check;
using hdf5::Handle;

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
    const hid_t number =
        type == DType::float32 ? H5T_NATIVE_FLOAT : (type == DType::float64 ? H5T_NATIVE_DOUBLE : H5T_NATIVE_INT64);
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

void Hdf5ResultFile::commit() {
  call([&] {
    check(H5Fflush(opened_->file, H5F_SCOPE_GLOBAL));
    opened_.reset();
  });
  out_.commit();
}

}  // namespace lockstep
