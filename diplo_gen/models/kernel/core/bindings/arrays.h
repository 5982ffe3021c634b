// NumPy arrays on their way in, each checked for its type and shape.
#pragma once

#include <pybind11/numpy.h>

#include <stdexcept>
#include <string>
#include <vector>

namespace diplo::kernel {

namespace py = pybind11;

template <typename T>
using Array = py::array_t<T, py::array::c_style | py::detail::npy_api::NPY_ARRAY_ALIGNED_>;
using Shape = std::vector<py::ssize_t>;

constexpr py::ssize_t kAnySize = -1;

// Takes arrays by name from a mapping, and keeps them alive for as long as it lives.
class NamedArrays {
 public:
  // `noun` is what a message calls one of them.
  NamedArrays(py::handle mapping, const char* noun) : mapping_(mapping), noun_(noun) {}

  // Throws std::invalid_argument unless it is there, with that type and shape.
  template <typename T>
  const T* take(const std::string& name, const Shape& shape) {
    if (!mapping_.contains(name)) refuse(name, "is missing");
    const py::object given = mapping_[name.c_str()];
    if (!py::isinstance<py::array_t<T>>(given)) {
      refuse(name, "should be an array of " + std::string(py::str(py::dtype::of<T>())));
    }
    const Array<T> array(given);
    bool fits = array.ndim() == static_cast<py::ssize_t>(shape.size());
    for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
      fits = shape[axis] == kAnySize || shape[axis] == array.shape(axis);
    }
    if (!fits) {
      const Shape found(array.shape(), array.shape() + array.ndim());
      refuse(name, "has the shape " + text_of(found) + ", not " + text_of(shape));
    }
    taken_.emplace_back(name, array);
    return array.data();
  }

  // Along an axis of the array that was taken last.
  int size(int axis, int most) const {
    const auto& [name, array] = taken_.back();
    if (array.shape(axis) > most) refuse(name, "is longer than " + std::to_string(most));
    return static_cast<int>(array.shape(axis));
  }

  [[noreturn]] void refuse(const std::string& name, const std::string& fault) const {
    throw std::invalid_argument(std::string("the ") + noun_ + " '" + name + "' " + fault);
  }

 private:
  static std::string text_of(const Shape& shape) {
    std::string text;
    for (const py::ssize_t size : shape) {
      text += (text.empty() ? "" : ", ") + (size == kAnySize ? "any" : std::to_string(size));
    }
    return "[" + text + "]";
  }

  py::handle mapping_;
  const char* noun_;
  std::vector<std::pair<std::string, py::array>> taken_;
};

template <typename T>
Array<T> zeros(const Shape& shape) {
  Array<T> array(shape);
  std::fill_n(array.mutable_data(), array.size(), T{});
  return array;
}

}  // namespace diplo::kernel
