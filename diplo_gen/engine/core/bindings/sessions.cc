// One run of a TensorFlow session, which through ctypes would take some fifty calls.
// diplo_gen/models/embedded_server/libtensorflow.py opens the library and loads the session.
#include <dlfcn.h>

#include "bindings/large_arrays.h"

namespace diplo {
namespace {

constexpr int kFloatType = 1, kStringType = 7;  // of TensorFlow's DataType
constexpr size_t kStringBytes = 24;             // of one element in a tensor of strings

using Address = uintptr_t;
using Place = std::pair<Address, int>;                 // an operation, and which of its outputs
using Feed = std::tuple<Place, int, py::object>;       // with the DataType
using Owned = std::unique_ptr<void, void (*)(void*)>;  // an object of the C API

struct Output {
  void* operation;
  int index;
};

struct Buffer {
  const void* data;
  size_t length;
  void* deallocator = nullptr;
};

// Owns the tensors that are still in it when it goes.
struct Tensors {
  ~Tensors() {
    for (void* tensor : all) {
      if (tensor) free(tensor);
    }
  }
  std::vector<void*> all;
  void (*free)(void*);
};

class SessionRunner {
 public:
  explicit SessionRunner(Address library) : library_(reinterpret_cast<void*>(library)) {}

  // Returns the status code, its message, and for each fetch what `read` gives.
  py::tuple run(Address session, std::string_view options, const std::vector<Feed>& feeds,
                const std::vector<Place>& fetches, std::vector<Address> targets) const {
    const Owned status(new_status_(), delete_status_);
    const auto output_at = [](Place at) {
      return Output{reinterpret_cast<void*>(at.first), at.second};
    };
    std::vector<Output> fed, fetched;
    Tensors values{{}, delete_tensor_}, results{std::vector<void*>(fetches.size()), delete_tensor_};
    for (const auto& [place, type, content] : feeds) {
      fed.push_back(output_at(place));
      if (!code_(status.get())) values.all.push_back(make(type, content, status.get()).release());
    }
    for (const Place& place : fetches) fetched.push_back(output_at(place));
    if (!code_(status.get())) {
      const Buffer buffer{options.data(), options.size()};
      const py::gil_scoped_release release;
      run_(session, &buffer, fed.data(), values.all.data(), static_cast<int>(fed.size()),
           fetched.data(), results.all.data(), static_cast<int>(fetched.size()), targets.data(),
           static_cast<int>(targets.size()), nullptr, status.get());
    }
    py::list outputs;
    if (!code_(status.get())) {
      for (void*& tensor : results.all) outputs.append(read(std::exchange(tensor, nullptr)));
    }
    return py::make_tuple(code_(status.get()), py::bytes(message_(status.get())), outputs);
  }

 private:
  // Strings come as a serialised TensorProto, since a tensor made from one owns and frees them.
  Owned make(int type, const py::object& content, void* status) const {
    if (type == kStringType) {
      const auto bytes = content.cast<std::string_view>();
      const Buffer buffer{bytes.data(), bytes.size()};
      const int64_t size = 0;
      Owned tensor(allocate_(kFloatType, &size, 1, 0), delete_tensor_);
      from_proto_(&buffer, tensor.get(), status);
      return tensor;
    }
    const auto array = py::array::ensure(content, py::array::c_style);
    if (!array) throw InputError("a session is fed arrays");
    const std::vector<int64_t> shape(array.shape(), array.shape() + array.ndim());
    Owned tensor(allocate_(type, shape.data(), static_cast<int>(shape.size()), array.nbytes()),
                 delete_tensor_);
    if (!tensor) throw std::bad_alloc();
    if (array.size()) std::memcpy(data_(tensor.get()), array.data(), array.nbytes());
    return tensor;
  }

  // The DataType, the shape, and a list of the strings or a view of the bytes, which owns the
  // tensor.
  py::tuple read(void* tensor) const {
    const py::capsule owner(tensor, delete_tensor_);
    Shape shape(rank_(tensor));
    for (size_t axis = 0; axis < shape.size(); ++axis)
      shape[axis] = size_(tensor, static_cast<int>(axis));
    const int type = type_(tensor);
    const size_t nb_bytes = nb_bytes_(tensor);
    const auto* data = static_cast<const uint8_t*>(data_(tensor));
    if (type != kStringType) {
      return py::make_tuple(type, shape, py::array_t<uint8_t>(nb_bytes, data, owner));
    }
    py::list texts;
    for (size_t at = 0; at < nb_bytes; at += kStringBytes) {
      texts.append(py::bytes(text_(data + at), text_size_(data + at)));
    }
    return py::make_tuple(type, shape, texts);
  }

  template <typename Pointer>
  Pointer find(const char* name) const {
    void* const found = dlsym(library_, name);
    if (!found) throw InputError(std::string("this TensorFlow has no function ") + name);
    return reinterpret_cast<Pointer>(found);
  }

  void* library_;
  void* (*new_status_)() = find<decltype(new_status_)>("TF_NewStatus");
  void (*delete_status_)(void*) = find<decltype(delete_status_)>("TF_DeleteStatus");
  int (*code_)(void*) = find<decltype(code_)>("TF_GetCode");
  const char* (*message_)(void*) = find<decltype(message_)>("TF_Message");
  void* (*allocate_)(int, const int64_t*, int,
                     size_t) = find<decltype(allocate_)>("TF_AllocateTensor");
  void (*from_proto_)(const Buffer*, void*,
                      void*) = find<decltype(from_proto_)>("TF_TensorFromProto");
  void (*delete_tensor_)(void*) = find<decltype(delete_tensor_)>("TF_DeleteTensor");
  int (*type_)(void*) = find<decltype(type_)>("TF_TensorType");
  int (*rank_)(void*) = find<decltype(rank_)>("TF_NumDims");
  int64_t (*size_)(void*, int) = find<decltype(size_)>("TF_Dim");
  size_t (*nb_bytes_)(void*) = find<decltype(nb_bytes_)>("TF_TensorByteSize");
  void* (*data_)(void*) = find<decltype(data_)>("TF_TensorData");
  const char* (*text_)(const void*) = find<decltype(text_)>("TF_StringGetDataPointer");
  size_t (*text_size_)(const void*) = find<decltype(text_size_)>("TF_StringGetSize");
  void (*run_)(Address, const Buffer*, const Output*, void**, int, const Output*, void**, int,
               const Address*, int, void*, void*) = find<decltype(run_)>("TF_SessionRun");
};

}  // namespace

void bind_sessions(py::module_& module) {
  py::class_<SessionRunner>(module, "SessionRunner")
      .def(py::init<Address>())
      .def("run", &SessionRunner::run);
}

}  // namespace diplo
