// A map of TensorProtos, to and from arrays, where a tensor's values are the array's own bytes.
// diplo_gen/models/embedded_server/tensor_maps.py leaves any other tensor to protobuf.
#include "bindings/large_arrays.h"

namespace diplo {
namespace {

namespace tensor {
constexpr int kType = 1, kShape = 2, kContent = 4, kFloats = 5;
constexpr int kAxis = 2, kAxisSize = 1;  // in the shape, and in each of its axes
constexpr size_t kMostAxes = 32;
}  // namespace tensor

struct TensorType {
  int number;  // TensorFlow's DataType
  int numpy_number;
};

// TensorFlow writes the others value by value.
constexpr int kFloat32 = 1, kNumpyHalf = 23;
constexpr TensorType kTensorTypes[] = {
    {kFloat32, py::dtype::num_of<float>()}, {2, py::dtype::num_of<double>()},
    {3, py::dtype::num_of<int32_t>()},      {4, py::dtype::num_of<uint8_t>()},
    {5, py::dtype::num_of<int16_t>()},      {6, py::dtype::num_of<int8_t>()},
    {9, py::dtype::num_of<int64_t>()},      {19, kNumpyHalf},
    {22, py::dtype::num_of<uint32_t>()},    {23, py::dtype::num_of<uint64_t>()},
};

template <typename Predicate>
const TensorType* find_type(Predicate is_wanted) {
  const auto* found = std::find_if(std::begin(kTensorTypes), std::end(kTensorTypes), is_wanted);
  return found == std::end(kTensorTypes) ? nullptr : found;
}

bool read_shape(std::string_view bytes, Shape& shape) {
  for (WireReader axes(bytes); axes.next();) {
    if (axes.field() != tensor::kAxis || shape.size() == tensor::kMostAxes) return false;
    shape.push_back(0);
    for (WireReader axis(axes.bytes()); axis.next();) {
      if (axis.field() != tensor::kAxisSize) return false;
      shape.back() = axis.number();
    }
  }
  return true;
}

// A read-only view into `owner`, or nothing unless one field holds exactly all the values.
std::optional<py::array> view_tensor(std::string_view bytes, py::handle owner) {
  int64_t number = 0;
  int values_field = 0;
  std::string_view values;
  Shape shape;
  for (WireReader reader(bytes); reader.next();) {
    const int own = reader.field();
    if (own == tensor::kType) {
      number = reader.number();
    } else if (own == tensor::kShape) {
      if (!read_shape(reader.bytes(), shape)) return {};
    } else if ((own == tensor::kContent || own == tensor::kFloats) && !values_field) {
      values_field = own;
      values = reader.bytes();
    } else {
      return {};
    }
  }
  const TensorType* type = find_type([&](TensorType own) { return own.number == number; });
  if (!type || values.empty() || (values_field == tensor::kFloats && number != kFloat32)) return {};
  const py::dtype dtype(type->numpy_number);
  py::ssize_t nb_bytes = dtype.itemsize();
  for (const py::ssize_t size : shape) {
    if (size < 1 || __builtin_mul_overflow(nb_bytes, size, &nb_bytes)) return {};
  }
  if (nb_bytes != static_cast<py::ssize_t>(values.size())) return {};
  py::array array(dtype, shape, values.data(), owner);
  py::detail::array_proxy(array.ptr())->flags &= ~py::detail::npy_api::NPY_ARRAY_WRITEABLE_;
  return array;
}

// Returns the message without those tensors, and them by name.
py::tuple split_tensors(const py::bytes& message, int map_field) {
  std::string rest;
  py::dict arrays;
  for (WireReader reader{std::string_view(message)}; reader.next();) {
    std::optional<py::array> array;
    if (reader.field() == map_field) {
      std::string_view name, value;
      int nb_values = 0;
      for (WireReader entry(reader.bytes()); entry.next();) {
        if (entry.field() > WireWriter::kEntryValue) throw InputError("an entry has other fields");
        (entry.field() == WireWriter::kEntryKey ? name : value) = entry.bytes();
        nb_values += entry.field() == WireWriter::kEntryValue;
      }
      const py::str key(name.data(), name.size());
      if (nb_values > 1 || arrays.contains(key)) throw InputError("a tensor comes twice");
      if ((array = view_tensor(value, message))) arrays[key] = *array;
    }
    if (!array) rest += reader.whole_field();
  }
  return py::make_tuple(py::bytes(rest), arrays);
}

// The entry of a map, up to where the array's bytes follow.
std::string entry_head(int map_field, std::string_view name, int type, const py::array& array) {
  const auto head_of = [&](int field, std::string_view start) {
    WireWriter out;
    out.varint(field << 3 | kDelimited);
    out.varint(start.size() + array.nbytes());
    return std::string(out.written()) += start;
  };
  WireWriter key, fields;
  key.text(WireWriter::kEntryKey, name);
  fields.number(tensor::kType, type);
  fields.nested(tensor::kShape, [&] {
    for (py::ssize_t axis = 0; axis < array.ndim(); ++axis) {
      fields.nested(tensor::kAxis, [&] { fields.number(tensor::kAxisSize, array.shape(axis)); });
    }
  });
  const std::string value = std::string(fields.written()) + head_of(tensor::kContent, "");
  return head_of(map_field, std::string(key.written()) + head_of(WireWriter::kEntryValue, value));
}

// Returns the message with the arrays added, and the names of those that it could not add.
py::tuple join_tensors(std::string_view message, int map_field, const py::dict& arrays) {
  std::vector<std::pair<std::string, py::array>> entries;
  py::list left_out;
  size_t nb_bytes = message.size();
  for (const auto& [name, given] : arrays) {
    const auto array = py::array::ensure(given, py::array::c_style);
    const TensorType* type = find_type([&](TensorType own) {
      return array && array.size() > 1 && array.dtype().byteorder() != '>' &&
             array.dtype().normalized_num() == own.numpy_number;
    });
    if (!type) {
      left_out.append(name);
      continue;
    }
    const std::string_view text = text_of(name, "the name of a tensor");
    entries.emplace_back(entry_head(map_field, text, type->number, array), array);
    nb_bytes += entries.back().first.size() + array.nbytes();
  }
  py::bytes whole(nullptr, nb_bytes);
  char* out = std::copy(message.begin(), message.end(), PyBytes_AS_STRING(whole.ptr()));
  for (const auto& [head, array] : entries) {
    out = std::copy(head.begin(), head.end(), out);
    out = std::copy_n(static_cast<const char*>(array.data()), array.nbytes(), out);
  }
  return py::make_tuple(whole, left_out);
}

}  // namespace

void bind_tensor_maps(py::module_& module) {
  module.def("split_tensors", &split_tensors);
  module.def("join_tensors", &join_tensors);
}

}  // namespace diplo
