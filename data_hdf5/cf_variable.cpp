#include "data_hdf5/cf_variable.h"

#include <chrono>
#include <cmath>
#include <map>
#include <regex>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace lockstep {
namespace {

/// What netCDF puts into cells that were never written. Types of one byte have no such value.
std::optional<double> default_fill(const std::string& type, bool is_netcdf) {
  if (type == "float32" || type == "float64") return 9.969209968386869e36;
  static const std::map<std::string, double> kOfIntegers{
      {"int16", -32767}, {"uint16", 65535}, {"int32", -2147483647}, {"uint32", 4294967295}};
  return is_netcdf && kOfIntegers.contains(type) ? std::optional(kOfIntegers.at(type)) : std::nullopt;
}

double count_days(const std::string& calendar, int year, unsigned month, unsigned day) {
  using namespace std::chrono;
  const auto from_1970 = [&](int in_year, unsigned in_month, unsigned on_day) {
    return static_cast<double>(sys_days(std::chrono::year(in_year) / in_month / on_day).time_since_epoch().count());
  };
  if (calendar == "360_day") return 360.0 * year + 30 * month + day;
  if (calendar == "noleap" || calendar == "365_day") return 365.0 * year + from_1970(1970, month, day);
  if (calendar == "all_leap" || calendar == "366_day") return 366.0 * year + from_1970(1972, month, day);
  return from_1970(year, month, day);
}

}  // namespace

bool is_named_like_arrays(const Path& path) {
  static const std::set<std::string> kEndings{".nc", ".nc4", ".cdf", ".h5", ".hdf5", ".he5", ".hdf"};
  return kEndings.contains(to_lower(path.extension().string()));
}

void refuse_classic_netcdf(const Path& path) {
  std::string start(3, '\0');
  File(path, File::Mode::read).read_some(writable_bytes_of(start));
  if (start != "CDF") return;
  bad_input("{0} is a classic netCDF file, which is not HDF5; convert it with: nccopy -k nc4 {0} {1}4.nc",
            path.string(), Path(path).replace_extension().string());
}

CfVariable::CfVariable(const UserHdf5File& file, std::string array)
    : name(std::move(array)),
      shape(file.shape(name)),
      stored_type(file.number_type(name)),
      attributes(file.attributes(name)),
      dimensions(file.dimensions(name)),
      file_(&file) {
  if (stored_type.empty()) bad_input("{}: '{}' does not hold numbers", file.path().string(), name);
  if (to_lower(text("_Unsigned")) == "true" && stored_type.starts_with("int"))
    unsigned_range_ = std::ldexp(1, std::stoi(stored_type.substr(3)));
  // An attribute may have a wider type than the variable, and must then be rounded as the cells were.
  const auto as_stored = [&](double value) {
    return stored_type == "float32" ? static_cast<float>(value) : unsigned_if_needed(value);
  };
  for (const char* key : {"_FillValue", "missing_value"}) {
    for (const double value : numbers(key)) missing_.push_back(as_stored(value));
  }
  const bool is_netcdf = !dimensions.empty() && !dimensions[0].empty();
  if (const auto fill = default_fill(stored_type, is_netcdf); fill && numbers("_FillValue").empty())
    missing_.push_back(as_stored(*fill));

  const auto first_of = [&](const char* key, double usual) { return numbers(key).empty() ? usual : numbers(key)[0]; };
  const std::vector<double> range = numbers("valid_range");
  least_ = as_stored(range.size() == 2 ? range[0] : first_of("valid_min", -INFINITY));
  most_ = as_stored(range.size() == 2 ? range[1] : first_of("valid_max", INFINITY));
  scale_ = first_of("scale_factor", 1);
  offset_ = first_of("add_offset", 0);
}

template <class Real>
void CfVariable::read_box(const Shape& corner, const Shape& size, Real* out) const {
  // In slabs, because the stored values are read as float64.
  constexpr int64_t kMostAtOnce = 1 << 20;
  if (const int64_t count = count_elements(size); count > kMostAtOnce) {
    const size_t axis = std::ranges::find_if(size, [](int64_t extent) { return extent > 1; }) - size.begin();
    const int64_t each = count / size[axis];
    Shape from = corner;
    Shape slab = size;
    for (int64_t done = 0; done < size[axis]; done += slab[axis]) {
      from[axis] = corner[axis] + done;
      slab[axis] = std::clamp<int64_t>(kMostAtOnce / each, 1, size[axis] - done);
      read_box(from, slab, out + done * each);
    }
    return;
  }
  for (const double read : file_->read_box(name, corner, size)) {
    const double stored = unsigned_if_needed(read);
    const bool is_valid = stored >= least_ && stored <= most_ && std::ranges::count(missing_, stored) == 0;
    // A fused multiply-add is the only form that rounds alike on all processors.
    const auto value = static_cast<Real>(scale_ == 1 ? stored + offset_ : std::fma(stored, scale_, offset_));
    *out++ = is_valid && std::isfinite(value) ? value : NAN;
  }
}

template void CfVariable::read_box(const Shape&, const Shape&, float*) const;
template void CfVariable::read_box(const Shape&, const Shape&, double*) const;

std::vector<double> CfVariable::read_all() const {
  constexpr double kMostValues = 1 << 27;
  double count = 1;
  for (const int64_t extent : shape) count *= static_cast<double>(extent);
  if (count > kMostValues)
    bad_input("{}: the coordinate '{}' has {:g} values, but may have at most 2^27", file_->path().string(), name,
              count);
  std::vector<double> values(count_elements(shape));
  read_box(Shape(shape.size()), shape, values.data());
  return values;
}

std::string CfVariable::text(const std::string& attribute) const {
  return attributes.contains(attribute) && attributes[attribute][0].is_string() ? attributes[attribute][0] : "";
}

std::vector<double> CfVariable::numbers(const std::string& attribute) const {
  if (!attributes.contains(attribute)) return {};
  if (attributes[attribute][0].is_number()) return attributes[attribute];
  const auto written = parse_any_real(trim(text(attribute)));
  return written ? std::vector{*written} : std::vector<double>();
}

std::optional<TimeUnits> TimeUnits::of(const CfVariable& time) {
  static const std::regex kForm(
      R"( *([a-z]+?)s? +since +(\d{1,4})-(\d{1,2})-(\d{1,2})(?:[ t]+(\d{1,2})(?::(\d{1,2})(?::(\d{1,2}(?:\.\d*)?))?)?)?.*)");
  static const std::map<std::string, double> kSeconds{
      {"nanosecond", 1e-9}, {"microsecond", 1e-6}, {"millisecond", 1e-3}, {"second", 1}, {"sec", 1},  {"s", 1},
      {"minute", 60},       {"min", 60},           {"hour", 3600},        {"hr", 3600},  {"h", 3600}, {"day", 86400},
      {"d", 86400},         {"month", 2629743.83}, {"year", 31556925.97}};
  constexpr size_t kLongest = 100;
  const std::string units = to_lower(time.text("units").substr(0, kLongest));
  std::smatch parts;
  if (!std::regex_match(units, parts, kForm) || !kSeconds.contains(parts[1])) return std::nullopt;
  const auto number = [&](int part) { return parse_real(parts.str(part)).value_or(0); };
  const double days = count_days(to_lower(time.text("calendar")), static_cast<int>(number(2)),
                                 static_cast<unsigned>(number(3)), static_cast<unsigned>(number(4)));
  return TimeUnits{kSeconds.at(parts[1]), 86400 * days + 3600 * number(5) + 60 * number(6) + number(7)};
}

}  // namespace lockstep
