#include <algorithm>

#include "bindings/bindings.h"

namespace diplo {
namespace {

using Names = std::vector<std::string>;
using PlaceRow = std::tuple<std::string, Names, std::string, bool, Names, Names>;
using PowerRow = std::tuple<std::string, bool, Names, Names>;

py::object interned(const std::string& text) {
  PyObject* object = PyUnicode_InternFromString(text.c_str());
  if (!object) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

std::shared_ptr<PyVariant> make_variant(std::string name, const std::vector<PlaceRow>& places,
                                        Names impassable, const std::vector<PowerRow>& powers) {
  MapSpec spec{std::move(name), {}, std::move(impassable), {}};
  for (const auto& [place, aliases, terrain, is_center, army, fleet] : places) {
    spec.places.push_back({place, aliases, terrain, is_center, army, fleet});
  }
  for (const auto& [power, plays, homes, units] : powers) {
    spec.powers.push_back({power, plays, homes, units});
  }
  return std::make_shared<PyVariant>(spec);
}

py::array_t<int32_t> order_table(const PyVariant& variant) {
  const auto row_or_none = [](Loc loc) { return loc == kNoLoc ? -1 : loc; };
  py::array_t<int32_t> table({variant.vocabulary.size(), 5});
  int32_t* out = table.mutable_data();
  for (OrderId id = 0; id < variant.vocabulary.size(); ++id) {
    const Order order = variant.vocabulary.order(id);
    *out++ = id < kWaiveId ? -1 : static_cast<int>(order.kind);
    *out++ = is_fleet(order.unit);
    *out++ = row_or_none(loc_of(order.unit));
    *out++ = row_or_none(loc_of(order.target));
    *out++ = row_or_none(order.to);
  }
  return table;
}

py::array_t<bool> adjacency(const PyVariant& variant) {
  const Map& map = variant.map;
  py::array_t<bool> matrix({map.nb_locs, map.nb_locs});
  bool* out = matrix.mutable_data();
  for (Loc row = 0; row < map.nb_locs; ++row) {
    const LocSet linked = map.moves[army_at(row)] | map.moves[fleet_at(row)] | map.coasts[row] |
                          LocSet::of(map.province[row]);
    for (Loc column = 0; column < map.nb_locs; ++column) *out++ = linked.without(row).has(column);
  }
  return matrix;
}

}  // namespace

PyVariant::PyVariant(const MapSpec& spec) : Variant(spec) {
  for (OrderId id = 0; id < vocabulary.size(); ++id)
    order_texts.push_back(py::str(vocabulary.text(id)));
  for (int loc = 0; loc < kMaxLocs; ++loc) {
    loc_names[loc] = interned(map.loc_names[loc]);
    for (const std::string& other : map.loc_names)
      alphabetical_rank[loc] += other < map.loc_names[loc];
  }
  for (int spot = 0; spot < kMaxSpots; ++spot) spot_names[spot] = interned(map.spot_names[spot]);
  for (Power power = 0; power < kNumPowers; ++power)
    power_names[power] = interned(map.power_names[power]);
  for (const std::string& name : map.impassable) impassable.push_back(interned(name));
  for (Loc loc = 0; loc < map.nb_locs; ++loc) all_locs[loc_names[loc]] = py::none();
  for (const py::object& name : impassable) all_locs[name] = py::none();
}

py::list PyVariant::names_of(LocSet locs) const {
  ByLoc<Loc> sorted;
  int count = 0;
  for (const Loc loc : locs) sorted[count++] = loc;
  std::sort(sorted.begin(), sorted.begin() + count,
            [&](Loc a, Loc b) { return alphabetical_rank[a] < alphabetical_rank[b]; });
  py::list names(count);
  for (int index = 0; index < count; ++index) {
    PyList_SET_ITEM(names.ptr(), index, loc_names[sorted[index]].inc_ref().ptr());
  }
  return names;
}

Power PyVariant::power_of(py::handle name) const {
  for (const Power power : map.powers) {
    if (name.is(power_names[power])) return power;
  }
  return map.power_named(diplo::text_of(name, "a power's name"));
}

void bind_variant(py::module_& module) {
  py::class_<PyVariant, std::shared_ptr<PyVariant>>(module, "Variant")
      .def(py::init(&make_variant))
      .def_property_readonly("power_slots", [](const PyVariant& self) { return self.power_names; })
      .def_property_readonly("centers_to_win",
                             [](const PyVariant& self) { return self.map.centers_to_win; })
      .def_readonly("order_texts", &PyVariant::order_texts)
      .def("order_table", &order_table)
      .def("adjacency", &adjacency);
}

}  // namespace diplo
