#include "bindings/bindings.h"

namespace diplo {

std::string_view text_of(py::handle text, const char* what) {
  if (!PyUnicode_Check(text.ptr())) {
    throw InputError(std::string(what) + " must be text, not " + Py_TYPE(text.ptr())->tp_name);
  }
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (!data) {
    PyErr_Clear();
    throw InputError(std::string(what) + " is not valid Unicode");
  }
  return {data, static_cast<size_t>(size)};
}

TextList::TextList(py::handle collection, const char* what) {
  PyObject* given = collection.ptr();
  const bool is_text = PyUnicode_Check(given) || PyBytes_Check(given);
  if (is_text || !(PySequence_Check(given) || Py_TYPE(given)->tp_iter)) {
    throw InputError(std::string(what) + " must be in a list, not " + Py_TYPE(given)->tp_name);
  }
  items = py::reinterpret_steal<py::object>(PySequence_Tuple(given));
  if (!items) throw py::error_already_set();
  const Py_ssize_t count = PyTuple_GET_SIZE(items.ptr());
  texts.reserve(count);
  for (Py_ssize_t index = 0; index < count; ++index) {
    texts.push_back(text_of(PyTuple_GET_ITEM(items.ptr(), index), what));
  }
}

ByPower<Bot> bots_named(const std::vector<std::string>& names) {
  if (names.size() != kNumPowers)
    throw InputError("give a bot, or '', for each of the seven slots");
  ByPower<Bot> bots;
  std::transform(names.begin(), names.end(), bots.begin(), bot_named);
  return bots;
}

namespace {

void translate_input_error(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    // The message quotes the input, which may have been cut in the middle of a character.
    const std::string_view text = error.what();
    const auto message = py::reinterpret_steal<py::object>(
        PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
    const py::object type = py::module_::import("diplo_gen.base.errors").attr("InputError");
    PyErr_SetObject(type.ptr(), message.ptr());
  }
}

}  // namespace
}  // namespace diplo

PYBIND11_MODULE(_core, module) {
  pybind11::register_local_exception_translator(diplo::translate_input_error);
  diplo::bind_variant(module);
  diplo::bind_game(module);
  diplo::bind_arrays(module);
  diplo::bind_batches(module);
  diplo::bind_trajectory(module);
  diplo::bind_recorded_game(module);
  diplo::bind_lockstep(module);
  diplo::bind_order_sheets(module);
  diplo::bind_branches(module);
  diplo::bind_questions(module);
  diplo::bind_tensor_maps(module);
}
