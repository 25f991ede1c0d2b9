#include "data_hdf5/user_file.h"

#include <fmt/ranges.h>

#include <functional>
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

/// `read` fills a buffer with `count` strings of this type.
std::vector<std::string> texts_from(hid_t type, size_t count, const std::function<void(void*)>& read) {
  std::vector<std::string> texts(count);
  if (H5Tis_variable_str(type) > 0) {
    std::vector<char*> pointers(count);
    read(static_cast<void*>(pointers.data()));
    for (size_t i = 0; i < count; ++i) {
      texts[i] = pointers[i] != nullptr ? pointers[i] : "";
      H5free_memory(pointers[i]);
    }
    return texts;
  }
  const size_t each = H5Tget_size(type);
  std::string letters(count * each, '\0');
  read(letters.data());
  for (size_t i = 0; i < count; ++i) texts[i].assign(&letters[i * each], strnlen(&letters[i * each], each));
  return texts;
}

Json read_attribute(hid_t attribute) {
  const Handle type(H5Aget_type(attribute));
  const hssize_t count = check(H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))));
  const H5T_class_t kind = H5Tget_class(type);
  if (constexpr hssize_t kMostValues = 1 << 16; count == 0 || count > kMostValues) return {};
  if (kind == H5T_STRING) return texts_from(type, count, [&](void* out) { check(H5Aread(attribute, type, out)); });
  if (kind != H5T_FLOAT && kind != H5T_INTEGER && kind != H5T_ENUM) return {};
  std::vector<double> numbers(count);
  check(H5Aread(attribute, H5T_NATIVE_DOUBLE, numbers.data()));
  return numbers;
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

// A large chunk cache, because packing reads in random order and a compressed chunk may span thousands of samples.
// The cache uses memory only as it fills.
UserHdf5File::UserHdf5File(const Path& path) : UserHdf5File(path, int64_t{1} << 30) {}

UserHdf5File::UserHdf5File(const Path& path, int64_t cache_bytes) : path_(path) {
  opened_ = call([&] {
    register_lzf_filter();
    const Handle access(H5Pcreate(H5P_FILE_ACCESS));
    check(H5Pset_file_locking(access, false, true));
    // Every array gets a table of this many slots as soon as it is opened.
    check(H5Pset_cache(access, 0, std::max<int64_t>(521, cache_bytes >> 15) | 1, cache_bytes, 0));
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
  Shape corner(size.size());
  size.at(0) = count;
  corner[0] = first;
  return read_box(name, corner, size);
}

std::vector<double> UserHdf5File::read_box(const std::string& name, const Shape& corner, const Shape& size) const {
  shape(name);  // Throws if there is no such array.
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
    const std::vector<hsize_t> start(corner.begin(), corner.end());
    const Handle stored(H5Dget_space(array));
    if (!size.empty())
      check(H5Sselect_hyperslab(stored, H5S_SELECT_SET, start.data(), nullptr, extents.data(), nullptr));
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
    if (elements * static_cast<double>(H5Tget_size(type)) > 0x1p32)
      bad_input("{}: '{}' has more than 4 GiB of text, which is the limit", path_.string(), name);
    return texts_from(type, static_cast<size_t>(elements),
                      [&](void* out) { check(H5Dread(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, out)); });
  });
}

bool UserHdf5File::contains(const std::string& name) const { return opened_->arrays.contains(name); }

std::string UserHdf5File::number_type(const std::string& name) const {
  return call([&]() -> std::string {
    const Handle type(H5Dget_type(opened_->arrays.at(name)));
    const H5T_class_t kind = H5Tget_class(type);
    if (kind == H5T_ENUM) return "bool";  // That is how h5py stores them.
    if (kind != H5T_FLOAT && kind != H5T_INTEGER) return "";
    return fmt::format("{}{}", kind == H5T_FLOAT ? "float" : (H5Tget_sign(type) == H5T_SGN_NONE ? "uint" : "int"),
                       8 * H5Tget_size(type));
  });
}

Json UserHdf5File::attributes(const std::string& name) const {
  return call([&] {
    const Handle object(H5Oopen(opened_->file, name.empty() ? "/" : name.c_str(), H5P_DEFAULT));
    std::vector<std::string> keys;
    const auto add = [](hid_t /*object*/, const char* key, const H5A_info_t* /*info*/, void* found) -> herr_t {
      static_cast<std::vector<std::string>*>(found)->emplace_back(key);
      return 0;
    };
    check(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &keys));
    Json attributes = Json::object();
    for (const std::string& key : keys) {
      if (Json values = read_attribute(Handle(H5Aopen(object, key.c_str(), H5P_DEFAULT))); !values.empty())
        attributes[key] = std::move(values);
    }
    return attributes;
  });
}

std::vector<std::string> UserHdf5File::dimensions(const std::string& name) const {
  std::vector<std::string> scales(shape(name).size());
  const auto take_name = [](hid_t /*array*/, unsigned /*axis*/, hid_t scale, void* found) -> herr_t {
    std::string path(std::max<ssize_t>(1, H5Iget_name(scale, nullptr, 0)), '\0');
    H5Iget_name(scale, path.data(), path.size() + 1);
    *static_cast<std::string*>(found) = path.substr(1);
    return 1;
  };
  call([&] {
    const Handle& array = opened_->arrays.at(name);
    for (unsigned axis = 0; axis < scales.size(); ++axis) {
      if (H5DSget_num_scales(array, axis) > 0)
        check(H5DSiterate_scales(array, axis, nullptr, take_name, &scales[axis]));
    }
  });
  return scales;
}

}  // namespace lockstep
