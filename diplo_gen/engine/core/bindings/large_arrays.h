// Large arrays, without the cost of clearing their pages, which would be a third of a batch's.
#pragma once

#include "bindings/bindings.h"

namespace diplo {

using Shape = std::vector<py::ssize_t>;

// Its content is arbitrary: the memory may be that of an array which Python has let go of.
py::array recycled(const py::dtype& type, const Shape& shape);

template <typename T>
py::array_t<T> recycled(const Shape& shape) {
  return recycled(py::dtype::of<T>(), shape);
}

// The system provides them as they are touched, so those that stay zero cost nothing.
py::array zeros(const py::dtype& type, const Shape& shape);

template <typename T>
py::array_t<T> zeros(const Shape& shape) {
  return zeros(py::dtype::of<T>(), shape);
}

}  // namespace diplo
