#include "lib/formats/nifti.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <map>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace lockstep {

/// The type, offset and size of a header field, in NIfTI-1 and NIfTI-2.
struct NiftiHeader::Field {
  char kind;
  std::array<int, 2> offset;
  std::array<int, 2> size;

  static const Field kDim, kDataType, kBits, kPixDim, kDataOffset, kSlope, kIntercept, kDisplayRange, kUnits, kIntent;
  static const Field kFormCodes, kQuaternion, kRows;
};

const NiftiHeader::Field NiftiHeader::Field::kDim{'i', {40, 16}, {2, 8}};
const NiftiHeader::Field NiftiHeader::Field::kDataType{'i', {70, 12}, {2, 2}};
const NiftiHeader::Field NiftiHeader::Field::kBits{'i', {72, 14}, {2, 2}};
const NiftiHeader::Field NiftiHeader::Field::kPixDim{'f', {76, 104}, {4, 8}};
// A float in NIfTI-1, an integer in NIfTI-2.
const NiftiHeader::Field NiftiHeader::Field::kDataOffset{0, {108, 168}, {4, 8}};
const NiftiHeader::Field NiftiHeader::Field::kSlope{'f', {112, 176}, {4, 8}};
const NiftiHeader::Field NiftiHeader::Field::kIntercept{'f', {116, 184}, {4, 8}};
const NiftiHeader::Field NiftiHeader::Field::kDisplayRange{'f', {124, 192}, {4, 8}};
const NiftiHeader::Field NiftiHeader::Field::kUnits{'u', {123, 500}, {1, 4}};
const NiftiHeader::Field NiftiHeader::Field::kIntent{'i', {68, 504}, {2, 4}};
const NiftiHeader::Field NiftiHeader::Field::kFormCodes{'i', {252, 344}, {2, 4}};   // Of the qform and the sform.
const NiftiHeader::Field NiftiHeader::Field::kQuaternion{'f', {256, 352}, {4, 8}};  // b, c and d, and then the offset.
const NiftiHeader::Field NiftiHeader::Field::kRows{'f', {280, 400}, {4, 8}};

namespace {

constexpr std::array<size_t, 2> kHeaderBytes{348, 540};
constexpr size_t kBlockBytes = 1 << 20;

char kind_in(char kind, int version) { return kind != 0 ? kind : "fi"[version - 1]; }

std::vector<uint8_t> gzipped(ByteView plain) {
  constexpr int kWithGzipHeader = 16 + MAX_WBITS;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kWithGzipHeader, 8, Z_DEFAULT_STRATEGY) != Z_OK)
    fail("cannot initialise zlib");
  std::vector<uint8_t> packed(deflateBound(&stream, plain.size()));
  stream.next_in = plain.data();
  stream.avail_in = static_cast<uInt>(plain.size());
  stream.next_out = packed.data();
  stream.avail_out = static_cast<uInt>(packed.size());
  const int status = deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (status != Z_STREAM_END) fail("zlib cannot compress {}", format_bytes(std::ssize(plain)));
  return packed;
}

}  // namespace

NiftiHeader::NiftiHeader(InputStream& in) : bytes_(4) {
  const std::string path = in.path();
  in.read(bytes_);
  big_endian_ = bytes_[0] == 0;
  const auto length = static_cast<size_t>(NumberType{'u', 4, big_endian_}.read(bytes_.data()));
  if (std::ranges::count(kHeaderBytes, length) == 0) bad_input("{} is not a NIfTI file", path);
  bytes_.resize(length);
  if (in.read(std::span(bytes_).subspan(4)) < length - 4) bad_input("{} ends within its header", path);
  const std::string_view magic(reinterpret_cast<const char*>(&bytes_[version() == 1 ? 344 : 4]), 2);
  if (magic != "n+")
    bad_input("{} is {}; expected NIfTI in one file", path,
              magic == "ni" ? "the header of a pair" : "Analyze, or damaged");

  double voxels = 1;
  double values = 1;
  const double axes = get(Field::kDim);
  for (int axis = 1; axis <= 7; ++axis) {
    values *= static_cast<double>(std::max<int64_t>(0, extent(axis)));
    if (axis == 3) voxels = values;
  }
  if (axes < 1 || axes > 7 || values < 1 || voxels >= 0x1p31 || values >= 0x1p40)
    bad_input("{}: its header gives {} axes and {} values; expected 1 to 7 axes, and from 1 to 2^31 voxels", path, axes,
              values);

  const double offset = get(Field::kDataOffset);
  if (std::isnan(offset) || offset > 0x1p30) bad_input("{}: its header puts the voxels at byte {}", path, offset);
  std::vector<uint8_t> extensions(static_cast<size_t>(std::max(offset - static_cast<double>(length), 4.0)));
  if (in.read(extensions) < extensions.size()) bad_input("{} ends before its voxels; it may have been cut short", path);
}

int NiftiHeader::version() const { return bytes_.size() == kHeaderBytes[0] ? 1 : 2; }

double NiftiHeader::get(const Field& field, int index) const {
  const NumberType type{kind_in(field.kind, version()), field.size.at(version() - 1), big_endian_};
  return type.read(&bytes_.at(field.offset.at(version() - 1) + index * type.size));
}

void NiftiHeader::set(const Field& field, double value, int index) {
  const NumberType type{kind_in(field.kind, version()), field.size.at(version() - 1), big_endian_};
  type.write(value, &bytes_.at(field.offset.at(version() - 1) + index * type.size));
}

int64_t NiftiHeader::extent(int axis) const {
  return axis <= get(Field::kDim) ? static_cast<int64_t>(std::min(get(Field::kDim, axis), 0x1p40)) : 1;
}

std::array<int64_t, 3> NiftiHeader::size() const { return {extent(3), extent(2), extent(1)}; }
int64_t NiftiHeader::channels() const { return extent(4) * extent(5) * extent(6) * extent(7); }

double NiftiHeader::millimetres_per_unit() const {
  const int unit = static_cast<int>(std::fmod(get(Field::kUnits), 8));
  return unit == 1 ? 1e3 : (unit == 3 ? 1e-3 : 1);
}

std::array<double, 3> NiftiHeader::spacing() const {
  const auto along = [&](int axis) {
    const double step = std::abs(get(Field::kPixDim, axis));
    return std::isnormal(step) ? step * millimetres_per_unit() : 1;
  };
  return {along(3), along(2), along(1)};
}

NiftiHeader::Affine NiftiHeader::affine_of_quaternion() const {
  const auto [b, c, d] = std::array{get(Field::kQuaternion, 0), get(Field::kQuaternion, 1), get(Field::kQuaternion, 2)};
  const double a = std::sqrt(std::max(0.0, 1 - b * b - c * c - d * d));
  Affine affine{{{a * a + b * b - c * c - d * d, 2 * (b * c - a * d), 2 * (b * d + a * c)},
                 {2 * (b * c + a * d), a * a + c * c - b * b - d * d, 2 * (c * d - a * b)},
                 {2 * (b * d - a * c), 2 * (c * d + a * b), a * a + d * d - b * b - c * c}}};
  for (int row = 0; row < 3; ++row) {
    for (int axis = 0; axis < 3; ++axis) affine[row][axis] *= spacing()[2 - axis];
    if (get(Field::kPixDim) < 0) affine[row][2] *= -1;
    affine[row][3] = get(Field::kQuaternion, 3 + row) * millimetres_per_unit();
  }
  return affine;
}

std::optional<NiftiHeader::Affine> NiftiHeader::affine() const {
  const auto is_usable = [](const Affine& m) {
    const auto minor = [&](int i, int j) { return m[1][i] * m[2][j] - m[1][j] * m[2][i]; };
    return std::isnormal(m[0][0] * minor(1, 2) - m[0][1] * minor(0, 2) + m[0][2] * minor(0, 1)) &&
           std::isfinite(m[0][3] + m[1][3] + m[2][3]);
  };
  Affine of_rows{};
  for (int i = 0; i < 12; ++i) of_rows[i / 4][i % 4] = get(Field::kRows, i) * millimetres_per_unit();
  if (get(Field::kFormCodes, 1) > 0 && is_usable(of_rows)) return of_rows;
  const Affine of_quaternion = affine_of_quaternion();
  return get(Field::kFormCodes, 0) > 0 && is_usable(of_quaternion) ? std::optional(of_quaternion) : std::nullopt;
}

std::vector<float> NiftiHeader::read_values(InputStream& in) const {
  static const std::map<int, NumberType> kTypes{{2, {'u', 1}},    {4, {'i', 2}},   {8, {'i', 4}},   {16, {'f', 4}},
                                                {64, {'f', 8}},   {256, {'i', 1}}, {512, {'u', 2}}, {768, {'u', 4}},
                                                {1024, {'i', 8}}, {1280, {'u', 8}}};
  const auto code = static_cast<int>(get(Field::kDataType));
  if (!kTypes.contains(code))
    bad_input("{} has the data type {}; expected real numbers of up to 64 bits, not colours or complex ones",
              in.path().string(), code);
  const NumberType type{kTypes.at(code).kind, kTypes.at(code).size, big_endian_};
  const bool is_scaled = std::isfinite(get(Field::kSlope)) && get(Field::kSlope) != 0;
  const double slope = is_scaled ? get(Field::kSlope) : 1;
  const double intercept = is_scaled ? get(Field::kIntercept) : 0;
  const bool changes = slope != 1 || intercept != 0;

  // Read in blocks, because the size in the header may be wrong.
  const auto count = static_cast<size_t>(extent(1) * extent(2) * extent(3) * channels());
  std::vector<float> values;
  std::vector<uint8_t> block(kBlockBytes);
  while (values.size() < count) {
    const size_t found = in.read(std::span(block).first(std::min(kBlockBytes, (count - values.size()) * type.size)));
    for (size_t i = 0; i + type.size <= found; i += type.size) {
      const double stored = type.read(&block[i]);
      values.push_back(static_cast<float>(changes ? stored * slope + intercept : stored));
    }
    if (found < kBlockBytes && values.size() < count) {
      bad_input("{} ends after {} of its {}; it may have been cut short", in.path().string(),
                format_count(std::ssize(values)), format_count(static_cast<int64_t>(count), "value"));
    }
  }
  in.read(block);  // Reads to the end, so that gzip's checksum is verified.
  return values;
}

std::vector<uint8_t> NiftiHeader::for_labels() const {
  constexpr size_t kNoExtensions = 4;
  NiftiHeader labels = *this;
  labels.set(Field::kDim, std::min(get(Field::kDim), 3.0));
  for (int axis = 4; axis <= 7; ++axis) labels.set(Field::kDim, 1, axis);
  labels.set(Field::kDataType, 2);
  labels.set(Field::kBits, 8);
  labels.set(Field::kDataOffset, static_cast<double>(bytes_.size() + kNoExtensions));
  labels.set(Field::kSlope, 1);
  for (const Field& field : {Field::kIntercept, Field::kDisplayRange, Field::kIntent}) labels.set(field, 0);
  labels.set(Field::kDisplayRange, 0, 1);
  labels.bytes_.resize(bytes_.size() + kNoExtensions);
  return labels.bytes_;
}

std::vector<uint8_t> NiftiHeader::for_channels(int64_t channels) const {
  constexpr int kFloat32 = 16;
  NiftiHeader header = *this;
  const std::vector<uint8_t> whole = for_labels();
  std::copy_n(whole.begin(), bytes_.size(), header.bytes_.begin());
  header.set(Field::kDim, 4);
  for (int axis = 1; axis <= 4; ++axis)
    header.set(Field::kDim, static_cast<double>(axis < 4 ? extent(axis) : channels), axis);
  header.set(Field::kPixDim, 1, 4);
  header.set(Field::kDataType, kFloat32);
  header.set(Field::kBits, 32);
  header.bytes_.resize(whole.size());
  return header.bytes_;
}

NiftiHeader NiftiHeader::of_grid(const std::array<int64_t, 3>& size, const std::array<double, 3>& spacing,
                                 bool is_ras) {
  constexpr int kMillimetres = 2;
  constexpr int kAlignedToAnotherFile = 2;
  NiftiHeader header;
  header.bytes_.resize(kHeaderBytes[0]);
  NumberType{'u', 4, false}.write(kHeaderBytes[0], header.bytes_.data());
  std::ranges::copy(std::string_view("n+1"), &header.bytes_[344]);
  header.set(Field::kDim, 3);
  header.set(Field::kPixDim, 1);
  header.set(Field::kUnits, kMillimetres);
  header.set(Field::kFormCodes, is_ras ? kAlignedToAnotherFile : 0, 1);
  for (int axis = 0; axis < 3; ++axis) {
    header.set(Field::kDim, static_cast<double>(size[2 - axis]), axis + 1);
    header.set(Field::kPixDim, spacing[2 - axis], axis + 1);
    header.set(Field::kRows, spacing[2 - axis], 5 * axis);
  }
  return header;
}

std::string nifti_extension(const Path& path) {
  const std::string name = path.filename();
  for (const std::string_view extension : {".nii", ".nii.gz"}) {
    if (to_lower(name).ends_with(extension)) return name.substr(name.size() - extension.size());
  }
  return "";
}

std::string nifti_stem(const Path& path) {
  const std::string name = path.filename();
  return name.substr(0, name.size() - nifti_extension(path).size());
}

Nifti read_nifti(const Path& path) {
  InputStream in(path);
  const NiftiHeader header(in);
  return {header, header.read_values(in)};
}

void write_nifti_labels(const Path& path, const NiftiHeader& like, ByteView labels) {
  std::vector<uint8_t> file = like.for_labels();
  file.insert(file.end(), labels.begin(), labels.end());
  AtomicFile out(path);
  out.file().write(to_lower(path.extension().string()) == ".gz" ? gzipped(file) : file);
  out.commit();
}

}  // namespace lockstep
