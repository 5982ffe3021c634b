#include "bindings/bindings.h"
#include "record/encoder.h"

namespace diplo {
namespace {

template <typename Make>
py::dict by_power(const PyVariant& variant, Make make) {
  py::dict entries;
  for (const Power power : variant.map.powers) entries[variant.power_names[power]] = make(power);
  return entries;
}

py::dict provinces_by_power(const PyVariant& variant, const ByLoc<Power>& holders) {
  const auto held = by_holder(holders, variant.map.provinces);
  return by_power(variant, [&](Power power) { return variant.names_of(held[power]); });
}

py::dict as_dict(py::handle mapping, const std::string& what) {
  if (!py::hasattr(mapping, "keys")) {
    throw InputError(what + " must be a dict, not " + Py_TYPE(mapping.ptr())->tp_name);
  }
  // A copy, since reading a value can run any code.
  return py::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(mapping);
}

// Calls visit(power, value) for each power under the key that has anything.
template <typename Visit>
void for_each_power(const py::dict& state, const char* key, Visit visit) {
  if (!state.contains(key) || state[key].is_none()) return;
  for (const auto& [power, value] : as_dict(state[key], std::string("the state's ") + key)) {
    if (!value.is_none()) visit(text_of(power, "a power's name"), value);
  }
}

}  // namespace

py::dict state_to_dict(const PyVariant& variant, const Position& position) {
  const Map& map = variant.map;
  const ByPower<LocSet> units = position.units_by_power();
  const ByPower<Adjustment> adjustments = position.adjustments(map);
  py::dict state;
  state["name"] = position.phase.name();
  state["units"] = by_power(variant, [&](Power power) {
    py::list names;
    for (const Loc province : units[power])
      names.append(variant.spot_names[position.units[province].spot]);
    for (const auto& [unit, options] : position.dislodged) {
      if (unit.power == power) names.append("*" + map.spot_names[unit.spot]);
    }
    return names;
  });
  state["retreats"] = by_power(variant, [&](Power power) {
    py::dict retreats;
    for (const auto& [unit, options] : position.dislodged) {
      if (unit.power == power) retreats[variant.spot_names[unit.spot]] = variant.names_of(options);
    }
    return retreats;
  });
  state["centers"] = provinces_by_power(variant, position.owners);
  state["homes"] =
      by_power(variant, [&](Power power) { return variant.names_of(map.homes[power]); });
  state["influence"] = provinces_by_power(variant, position.influence);
  state["civil_disorder"] = by_power(variant, [](Power) { return 0; });
  state["builds"] = by_power(variant, [&](Power power) {
    return py::dict(py::arg("count") = adjustments[power].count,
                    py::arg("homes") = variant.names_of(adjustments[power].sites));
  });
  state["note"] = victory_note(map, position);
  state["zobrist_hash"] = std::to_string(position.hash(map));
  return state;
}

Position state_from_dict(const Map& map, py::handle given) {
  const py::dict state = as_dict(given, "a state");
  for (const char* key : {"name", "units", "centers"}) {
    if (!state.contains(key) || state[key].is_none()) {
      throw InputError(std::string("the state has no '") + key + "'");
    }
  }
  PositionBuilder builder(map);
  builder.set_phase(text_of(state["name"], "the state's name"));
  using Add = void (PositionBuilder::*)(Power, std::string_view);
  const auto add_lists = [&](const char* key, Add add) {
    for_each_power(state, key, [&](std::string_view power, py::handle names) {
      const TextList list(names, key);
      // Other engines list all seven powers on every map, the absent ones with nothing.
      const auto& slots = map.power_names;
      if (std::find(slots.begin(), slots.end(), power) == slots.end()) map.power_named(power);
      for (const std::string_view text : list.texts) (builder.*add)(map.power_named(power), text);
    });
  };
  add_lists("units", &PositionBuilder::add_unit);
  add_lists("centers", &PositionBuilder::add_center);
  add_lists("influence", &PositionBuilder::add_influence);
  for_each_power(state, "retreats", [&](std::string_view power, py::handle retreats) {
    for (const auto& [unit, options] : as_dict(retreats, "a power's retreats")) {
      builder.add_retreats(power, text_of(unit, "a unit"), TextList(options, "retreats").texts);
    }
  });
  return builder.playable();
}

py::dict orders_to_dict(const PyVariant& variant, const std::vector<PowerOrder>& orders) {
  return by_power(variant, [&](Power power) {
    py::list texts;
    for (const PowerOrder& given : orders) {
      if (given.power == power && given.executed) texts.append(variant.text_of(given.order));
    }
    return texts;
  });
}

}  // namespace diplo
