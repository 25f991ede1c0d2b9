#include "data_hdf5/user_file.h"

#include <fmt/ranges.h>

#include <map>

#include "data_hdf5/library.h"
#include "data_hdf5/lzf.h"
#include "lib/core/error.h"

namespace lockstep {

using namespace hdf5;

struct UserHdf5File::Opened {
  Opened(const Path& path, hid_t access) : file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access)) {}

  Handle file;
  std::map<std::string, Handle> arrays;  // They stay open, and so keep their caches.
};

template <class Action>
auto UserHdf5File::call(const Action& action) const {
  const auto lock = enter_library();
  try {
    return action();
  } catch (const Hdf5Error& error) {
    bad_input("cannot read {} as HDF5: {}", path_.string(), error.what());
  }
}

UserHdf5File::UserHdf5File(const Path& path) : path_(path) {
  opened_ = call([&] {
    register_lzf_filter();
    const Handle access(H5Pcreate(H5P_FILE_ACCESS));
    check(H5Pset_file_locking(access, false, true));
    // A large chunk cache, because packing reads in random order and a compressed chunk may span thousands of samples.
    // The cache uses memory only as it fills.
    check(H5Pset_cache(access, 0, 32'749, size_t{1} << 30, 0));
    auto opened = std::make_unique<Opened>(path, access);
    const auto add = [](hid_t file, const char* name, const H5L_info_t* /*link*/, void* found) -> herr_t {
      const hid_t array = H5Dopen2(file, name, H5P_DEFAULT);
      if (array >= 0) static_cast<Opened*>(found)->arrays.emplace(name, array);
      return 0;
    };
    check(H5Lvisit(opened->file, H5_INDEX_NAME, H5_ITER_INC, add, opened.get()));
    return opened;
  });
}

UserHdf5File::~UserHdf5File() {
  const auto lock = enter_library();
  opened_.reset();
}

std::vector<std::string> UserHdf5File::names() const {
  std::vector<std::string> names;
  names.reserve(opened_->arrays.size());
  for (const auto& [name, array] : opened_->arrays) names.push_back(name);
  return names;
}

Shape UserHdf5File::shape(const std::string& name) const {
  if (!opened_->arrays.contains(name)) bad_input("{} has no data set '{}', but {}", path_.string(), name, names());
  return call([&] {
    const Handle space(H5Dget_space(opened_->arrays.at(name)));
    std::vector<hsize_t> extents(check(H5Sget_simple_extent_ndims(space)));
    check(H5Sget_simple_extent_dims(space, extents.data(), nullptr));
    return Shape(extents.begin(), extents.end());
  });
}

std::vector<double> UserHdf5File::read(const std::string& name, int64_t first, int64_t count) const {
  Shape size = shape(name);
  size.at(0) = count;
  double elements = 1;
  for (const int64_t extent : size) elements *= static_cast<double>(extent);
  if (elements < 0 || elements > 0x1p30)
    bad_input("{}: a slice of shape {} of '{}' is too much to read at once; the limit is 2^30 values", path_.string(),
              size, name);
  std::vector<double> values(static_cast<size_t>(elements));
  if (values.empty()) return values;
  call([&] {
    const Handle& array = opened_->arrays.at(name);
    const std::vector<hsize_t> extents(size.begin(), size.end());
    std::vector<hsize_t> corner(size.size());
    corner[0] = first;
    const Handle stored(H5Dget_space(array));
    check(H5Sselect_hyperslab(stored, H5S_SELECT_SET, corner.data(), nullptr, extents.data(), nullptr));
    const Handle wanted(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr));
    check(H5Dread(array, H5T_NATIVE_DOUBLE, wanted, stored, H5P_DEFAULT, values.data()));
  });
  return values;
}

}  // namespace lockstep
