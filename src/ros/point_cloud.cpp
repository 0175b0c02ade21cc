// sensor_msgs/PointCloud2. The fields x, y and z make one tensor `xyz`, and each other field a
// tensor of its own name. All start with the axes [N], or [H, W] in an organised cloud.

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <memory>

#include "ros/codecs.hpp"
#include "tensor/text.hpp"
#include "tensorbus/layout.hpp"
#include "tensorbus/memory.hpp"

namespace tensorbus::ros {
namespace {

using detail::fail;
using detail::quote;

constexpr std::string_view xyz = "xyz";
constexpr std::array<std::string_view, 4> column_names{"x", "y", "z", "intensity"};
constexpr std::int64_t most = std::numeric_limits<std::uint32_t>::max();

// PointField's datatypes, from 1. Only recent releases of ROS 2 have the last three.
constexpr std::size_t common_datatypes = 8;
constexpr std::array datatypes{dtypes::int8,  dtypes::uint8,  dtypes::int16,   dtypes::uint16,
                               dtypes::int32, dtypes::uint32, dtypes::float32, dtypes::float64,
                               dtypes::int64, dtypes::uint64, dtypes::boolean};

/// 0 if there is none.
std::size_t datatype_of(DType dtype) {
  const auto* found = std::ranges::find(datatypes, dtype);
  return found == datatypes.end() ? 0 : found - datatypes.begin() + 1;
}

struct Field {
  std::string_view name;
  std::int64_t offset = 0;
  DType dtype;
  std::int64_t count = 1;

  std::int64_t scalar() const { return static_cast<std::int64_t>(dtype.itemsize()); }
  std::int64_t end() const { return offset + count * scalar(); }
};

const Field* find_field(const std::vector<Field>& fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? nullptr : &*found;
}

std::vector<Field> read_fields(CdrReader& in) {
  std::vector<Field> fields;
  for (std::size_t left = in.length("fields", limits::tensors); left > 0; --left) {
    const std::string_view name = in.string("fields");
    const auto offset = in.get<std::uint32_t>("fields");
    const std::size_t datatype = in.get<std::uint8_t>("fields");
    const auto count = in.get<std::uint32_t>("fields");
    if (name.empty() || name == "_") continue;  // PCL lists its padding so.
    if (datatype < 1 || datatype > datatypes.size()) {
      fail<DecodeError>("the field ", quote(name), " has the unknown datatype ", datatype);
    }
    if (find_field(fields, name)) fail<DecodeError>("two fields are named ", quote(name));
    // Some drivers leave the count at 0, which PCL takes for 1.
    fields.push_back({name, offset, datatypes[datatype - 1], std::max<std::int64_t>(count, 1)});
  }
  if (fields.empty()) fail<DecodeError>("the point cloud has no fields");
  return fields;
}

void check_fields(const std::vector<Field>& fields, std::int64_t point_step) {
  std::int64_t total = 0;
  for (const Field& field : fields) {
    if (field.end() > point_step) {
      fail<DecodeError>("the field ", quote(field.name), " ends at byte ", field.end(),
                        ", but a point has ", point_step);
    }
    total += field.end() - field.offset;
  }
  // Fields may share bytes, as rgb and rgba do, but not so as to make a small message huge.
  if (total > 2 * point_step) {
    fail<DecodeError>("the fields overlap: they have ", total, " bytes, in a point of ",
                      point_step);
  }
}

/// x, y and z, if they can be one tensor.
std::vector<const Field*> coordinates(const std::vector<Field>& fields) {
  if (find_field(fields, xyz)) return {};
  std::vector<const Field*> found;
  for (const std::string_view name : std::span(column_names).first(3)) {
    const Field* field = find_field(fields, name);
    if (!field || field->count != 1) return {};
    if (!found.empty() && field->dtype != found.front()->dtype) return {};
    found.push_back(field);
  }
  return found;
}

/// How a sample's tensors are laid out in a point.
struct Layout {
  std::int64_t height = 1;
  std::int64_t width = 0;
  std::int64_t point_step = 0;
  std::vector<Field> fields;
  std::vector<Field> tensors;  // The place of each, with all its columns.
};

/// Nothing if no point cloud holds the sample.
std::optional<Layout> layout_for(const Sample& sample) {
  const bool alone = sample.tensors.size() == 1;
  const Tensor* points = alone ? &sample.tensors.front().tensor : find_tensor(sample, xyz);
  const auto rank_of = [](const NamedTensor& named) { return named.tensor.rank(); };
  const Dims& least = std::ranges::min_element(sample.tensors, {}, rank_of)->tensor.shape();
  if (least.empty()) return {};
  const Dims& shape = points ? points->shape() : least;
  const std::size_t axes = shape.size() - (points ? 1 : 0);
  if (axes < 1 || axes > 2) return {};
  if (points && shape[axes] != 3 && (!alone || shape[axes] != 4)) return {};

  Layout layout{.height = axes == 2 ? shape[0] : 1, .width = shape[axes - 1]};
  std::int64_t widest = 1;
  const auto round_up = [&](std::int64_t to) {
    return layout.point_step = (layout.point_step + to - 1) / to * to;
  };
  for (const auto& [name, tensor] : sample.tensors) {
    if (tensor.rank() < axes || tensor.rank() > axes + 1 || datatype_of(tensor.dtype()) == 0 ||
        !std::equal(shape.begin(), shape.begin() + axes, tensor.shape().begin())) {
      return {};
    }
    Field whole{name, 0, tensor.dtype(), tensor.rank() > axes ? tensor.shape()[axes] : 1};
    if (whole.count < 1 || whole.count > most) return {};
    widest = std::max(widest, whole.scalar());
    whole.offset = round_up(whole.scalar());
    layout.point_step = whole.end();
    layout.tensors.push_back(whole);
    const std::int64_t columns = &tensor == points ? whole.count : 1;
    for (std::int64_t column = 0; column < columns; ++column) {
      const Field field{&tensor == points ? column_names[column] : whole.name,
                        whole.offset + column * whole.scalar(), whole.dtype, whole.count / columns};
      if (field.name.empty() || field.name == "_" || find_field(layout.fields, field.name))
        return {};
      layout.fields.push_back(field);
    }
  }
  if (round_up(widest) > most || layout.width > most / layout.point_step) return {};
  if (layout.height > most / std::max<std::int64_t>(layout.width * layout.point_step, 1)) return {};
  if (layout.fields.size() > limits::tensors) return {};
  return layout;
}

Tensor interleave(const Sample& sample, const Layout& layout) {
  const std::int64_t points = layout.height * layout.width;
  if (sample.tensors.size() == 1 || points == 0) return sample.tensors.front().tensor;
  auto memory = std::make_unique<std::byte[]>(points * layout.point_step);  // The gaps are zero.
  const TensorView cloud(memory.get(), {points, layout.point_step}, dtypes::uint8);
  for (std::size_t index = 0; index < layout.tensors.size(); ++index) {
    const Field& place = layout.tensors[index];
    const TensorView column = cloud.slice(1, place.offset, place.end());
    copy(column, TensorView(sample.tensors[index].tensor.data(), column.shape(), dtypes::uint8));
  }
  return Tensor(cloud, keep_alive(std::move(memory)));
}

}  // namespace

void read_point_cloud(CdrReader& in, Decoded& out) {
  read_header(in, out);
  const std::int64_t height = in.get<std::uint32_t>("height");
  const std::int64_t width = in.get<std::uint32_t>("width");
  const std::vector<Field> fields = read_fields(in);
  const bool big_endian = in.get<std::uint8_t>("is_bigendian") != 0;
  const std::int64_t point_step = in.get<std::uint32_t>("point_step");
  const std::int64_t row_step = in.get<std::uint32_t>("row_step");
  const Bytes data = in.bytes("data");
  in.get<std::uint8_t>("is_dense");

  check_fields(fields, point_step);
  // With one row its step means nothing, and many drivers leave it unset.
  const std::int64_t row_bytes = element_count({width, point_step});
  if (height > 1 && row_step < row_bytes) {
    fail<DecodeError>("a row of ", width, " points has ", row_bytes, " bytes, but row_step is ",
                      row_step);
  }
  if (byte_count({height, height > 1 ? row_step : row_bytes}, dtypes::uint8) > data.size()) {
    fail<DecodeError>("the cloud has ", height, " x ", width, " points of ", point_step,
                      " bytes, but only ", data.size(), " bytes of data");
  }

  const auto source_of = [&](const Field& field, std::int64_t count) {
    return scalars_in(data, field.offset, {height, width, count},
                      {row_step, point_step, field.scalar()}, field.scalar(), big_endian);
  };
  const auto add = [&](std::string_view name, DType dtype, std::int64_t count,
                       Decoded::Source source) {
    Dims shape = height > 1 ? Dims{height, width} : Dims{height * width};
    if (count > 1) shape.push_back(count);
    out.specs.push_back({std::string(name), shape, dtype});
    out.sources.push_back(std::move(source));
  };
  const std::vector<const Field*> axes = coordinates(fields);
  for (const Field& field : fields) {
    if (std::ranges::find(axes, &field) == axes.end()) {
      add(field.name, field.dtype, field.count, {source_of(field, field.count)});
    } else if (&field != axes[0]) {
      continue;
    } else if (axes[1]->offset == field.end() && axes[2]->offset == axes[1]->end()) {
      add(xyz, field.dtype, 3, {source_of(field, 3)});
    } else {
      add(xyz, field.dtype, 3,
          {source_of(field, 1), source_of(*axes[1], 1), source_of(*axes[2], 1)});
    }
  }
}

void write_point_cloud(CdrWriter& out, const Sample& sample) {
  const std::optional<Layout> layout = layout_for(sample);
  if (!layout) {
    refuse(Type::point_cloud,
           "'xyz' [N, 3] or [H, W, 3], and a tensor of numbers for each other field, with as many "
           "points and under 4 GiB in all; or one tensor [N, 3] or [N, 4]",
           sample);
  }
  write_header(out, sample);
  out.put<std::uint32_t>(layout->height);
  out.put<std::uint32_t>(layout->width);
  out.put<std::uint32_t>(layout->fields.size());
  for (const Field& field : layout->fields) {
    out.string(field.name);
    out.put<std::uint32_t>(field.offset);
    out.put<std::uint8_t>(datatype_of(field.dtype));
    out.put<std::uint32_t>(field.count);
  }
  out.put<std::uint8_t>(0);
  out.put<std::uint32_t>(layout->point_step);
  out.put<std::uint32_t>(layout->width * layout->point_step);
  out.payload(interleave(sample, *layout));
  out.put<std::uint8_t>(0);  // is_dense, which would promise that no point is NaN.
}

bool looks_like_point_cloud(const Sample& sample) {
  const Tensor* points = find_tensor(sample, xyz);
  if (!points || points->rank() == 0 || points->shape()[points->rank() - 1] != 3) return false;
  const auto is_common = [](const NamedTensor& named) {
    return datatype_of(named.tensor.dtype()) <= common_datatypes;
  };
  return std::ranges::all_of(sample.tensors, is_common) && layout_for(sample);
}

}  // namespace tensorbus::ros
