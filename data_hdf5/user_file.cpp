#include "data_hdf5/user_file.h"

#include <fmt/ranges.h>

#include <map>
#include <set>

#include "data_hdf5/library.h"
#include "data_hdf5/lzf.h"
#include "lib/core/error.h"
#include "lib/core/process.h"

namespace lockstep {

using namespace hdf5;

namespace {

std::string text_from(ssize_t (*get)(hid_t, size_t, char*, size_t), hid_t properties, size_t index) {
  std::string text(check(get(properties, index, nullptr, 0)), '\0');
  check(get(properties, index, text.data(), text.size() + 1));
  return text;
}

bool has_array(const Path& file, const std::string& name, hid_t access) try {
  const Handle opened(H5Fopen(file.c_str(), H5F_ACC_RDONLY, access));
  const Handle array(H5Dopen2(opened, name.c_str(), H5P_DEFAULT));
  return true;
} catch (const Hdf5Error&) {
  return false;
}

/// Where a virtual data set's source is missing, HDF5 reads zeros without an error.
void require_sources(hid_t file, hid_t array, const Path& path, const std::string& name) {
  const Handle properties(H5Dget_create_plist(array));
  size_t count = 0;
  if (H5Pget_layout(properties) != H5D_VIRTUAL) return;
  check(H5Pget_virtual_count(properties, &count));
  const Handle access(H5Fget_access_plist(file));
  for (size_t i = 0; i < count; ++i) {
    const Path source = text_from(H5Pget_virtual_filename, properties, i);
    const std::string part = text_from(H5Pget_virtual_dsetname, properties, i);
    if ((source.string() + part).find("%b") != std::string::npos)
      continue;  // A pattern ends at the first missing source.
    const Path folder = path.parent_path();
    const Path prefix = environment_variable("HDF5_VDS_PREFIX").value_or(folder);
    const std::array places{source == "." ? path : folder / source, source, folder / source.filename(), prefix / source,
                            prefix / source.filename()};
    if (std::ranges::none_of(places, [&](const Path& place) { return has_array(place, part, access); })) {
      bad_input("{}: '{}' is a virtual data set, and its source '{}' in {} is missing; copy that file beside it",
                path.string(), name, part, source.string());
    }
  }
}

}  // namespace

struct UserHdf5File::Opened {
  Opened(const Path& path, hid_t access) : file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access)) {}

  Handle file;
  std::map<std::string, Handle> arrays;  // They stay open, and so keep their caches.
  std::set<std::string> checked;         // The arrays whose sources have been found.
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
    if (!opened_->checked.contains(name)) require_sources(opened_->file, opened_->arrays.at(name), path_, name);
    opened_->checked.insert(name);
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

bool UserHdf5File::holds_text(const std::string& name) const {
  shape(name);  // Throws if there is no such array.
  return call([&] { return H5Tget_class(Handle(H5Dget_type(opened_->arrays.at(name)))) == H5T_STRING; });
}

std::vector<std::string> UserHdf5File::read_texts(const std::string& name) const {
  double elements = 1;
  for (const int64_t extent : shape(name)) elements *= static_cast<double>(extent);
  return call([&] {
    const Handle& array = opened_->arrays.at(name);
    const Handle type(H5Dget_type(array));
    const size_t each = H5Tget_size(type);
    if (elements * static_cast<double>(each) > 0x1p32)
      bad_input("{}: '{}' has more than 4 GiB of text, which is the limit", path_.string(), name);
    std::vector<std::string> texts(static_cast<size_t>(elements));
    if (H5Tis_variable_str(type) > 0) {
      std::vector<char*> pointers(texts.size());
      check(H5Dread(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, static_cast<void*>(pointers.data())));
      for (size_t i = 0; i < texts.size(); ++i) {
        texts[i] = pointers[i] != nullptr ? pointers[i] : "";
        H5free_memory(pointers[i]);
      }
      return texts;
    }
    std::string letters(texts.size() * each, '\0');
    check(H5Dread(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, letters.data()));
    for (size_t i = 0; i < texts.size(); ++i) texts[i].assign(&letters[i * each], strnlen(&letters[i * each], each));
    return texts;
  });
}

}  // namespace lockstep
