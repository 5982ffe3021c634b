// What the binding files share.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "bots/bots.h"
#include "record/decoder.h"
#include "record/wire.h"

namespace diplo {

namespace py = pybind11;

// A variant with every name and order made into a Python string once.
struct PyVariant : Variant {
  explicit PyVariant(const MapSpec& spec);

  const py::object& text_of(Order order) const { return order_texts[vocabulary.id(order)]; }
  py::list names_of(LocSet locs) const;  // in alphabetical order
  Power power_of(py::handle name) const;

  std::vector<py::object> order_texts;
  ByLoc<py::object> loc_names;
  BySpot<py::object> spot_names;
  ByPower<py::object> power_names;
  std::vector<py::object> impassable;
  py::dict all_locs;  // every location, the impassable too, as a key
  ByLoc<int> alphabetical_rank{};
};

// Python can make no other kind of variant.
inline const PyVariant& variant_of(const Game& game) {
  return static_cast<const PyVariant&>(game.variant());
}

// A played phase that outlives its game.
struct ProcessedPhase {
  std::shared_ptr<const Variant> owner;
  PlayedPhase played;

  const PyVariant& variant() const { return static_cast<const PyVariant&>(*owner); }
};

// The text of a str, valid while the str lives. `what` names it in the error for any other type.
std::string_view text_of(py::handle text, const char* what);

// The texts of a collection of str. Keeps them alive.
struct TextList {
  TextList(py::handle collection, const char* what);
  py::object items;
  Texts texts;
};

template <typename T>
using InputArray = py::array_t<T, py::array::c_style | py::array::forcecast>;

// The bytes that `write` gives a writer.
template <typename Write>
py::bytes encoded(Write write) {
  thread_local WireWriter out;
  out.clear();
  write(out);
  return {out.written().data(), out.written().size()};
}

// MILA's state dictionaries.
py::dict state_to_dict(const PyVariant& variant, const Position& position);
Position state_from_dict(const Map& map, py::handle state);
py::dict orders_to_dict(const PyVariant& variant, const std::vector<PowerOrder>& orders);

ByPower<Bot> bots_named(const std::vector<std::string>& names);

void bind_variant(py::module_& module);
void bind_game(py::module_& module);
void bind_arrays(py::module_& module);
void bind_batches(py::module_& module);
void bind_trajectory(py::module_& module);
void bind_recorded_game(py::module_& module);
void bind_questions(py::module_& module);
void bind_lockstep(py::module_& module);
void bind_order_sheets(py::module_& module);
void bind_branches(py::module_& module);
void bind_tensor_maps(py::module_& module);

}  // namespace diplo
