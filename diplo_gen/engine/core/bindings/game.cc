#include "bindings/bindings.h"
#include "record/encoder.h"

namespace diplo {
namespace {

py::dict results_to_dict(const ProcessedPhase& phase) {
  py::dict results;
  for (const UnitResult& result : phase.played.results) {
    py::list labels;
    result.for_each_label([&](std::string_view label) { labels.append(label); });
    results[phase.variant().spot_names[result.unit]] = labels;
  }
  return results;
}

py::dict all_possible_orders(const Game& game) {
  const PyVariant& variant = variant_of(game);
  const LegalOrders& legal = game.legal_orders();
  // Copying a dict that has all the keys costs less than growing one.
  auto by_loc = py::reinterpret_steal<py::dict>(PyDict_Copy(variant.all_locs.ptr()));
  if (!by_loc) throw py::error_already_set();
  std::vector<PyObject*> texts;
  texts.reserve(64);
  for (Loc loc = 0; loc < variant.map.nb_locs; ++loc) {
    texts.clear();
    legal.for_each_listed(variant.map, loc,
                          [&](Order order) { texts.push_back(variant.text_of(order).ptr()); });
    py::list orders(texts.size());
    for (size_t index = 0; index < texts.size(); ++index) {
      PyList_SET_ITEM(orders.ptr(), index, Py_NewRef(texts[index]));
    }
    by_loc[variant.loc_names[loc]] = orders;
  }
  for (const py::object& name : variant.impassable) by_loc[name] = py::list();
  return by_loc;
}

py::list orderable_locations(const Game& game, py::handle power_name) {
  const PyVariant& variant = variant_of(game);
  return variant.names_of(game.legal_orders().orderable(variant.power_of(power_name)));
}

// A build or removal replaces one of an earlier call. Of two in one call, the first counts.
bool give_in_winter(Game& game, Power power, const WrittenOrder& written, LocSet& ordered) {
  const std::optional<Order> order = game.interpret(power, written);
  if (!order || order->kind == OrderKind::kWaive) return game.give(power, written);
  const Loc province = game.map().province_at(order->unit);
  if (ordered.has(province)) {
    game.give_repeated(power, *order);
    return false;
  }
  ordered.add(province);
  game.withdraw(power, province);
  game.give_legal(power, *order);
  return true;
}

py::list set_orders(Game& game, py::handle power_name, py::handle orders) {
  const Power power = variant_of(game).power_of(power_name);
  const TextList given(orders, "orders");
  std::vector<WrittenOrder> written;
  written.reserve(given.texts.size());
  for (const std::string_view text : given.texts) written.push_back(game.variant().parse(text));
  py::list dropped;
  LocSet ordered{};
  for (size_t index = 0; index < written.size(); ++index) {
    const bool is_taken = game.position().phase.is_winter()
                              ? give_in_winter(game, power, written[index], ordered)
                              : game.give(power, written[index]);
    if (!is_taken) {
      dropped.append(py::handle(PyTuple_GET_ITEM(given.items.ptr(), index)));
    }
  }
  return dropped;
}

py::bytes state_bytes(const Game& game, bool is_compact) {
  return encoded([&](WireWriter& out) {
    Encoder(game.variant(), out, "", is_compact).write_state(game.position(), true);
  });
}

// A PhaseHistory, or nothing if the game knows no movement phase.
py::bytes last_movement_bytes(const Game& game) {
  return encoded([&](WireWriter& out) {
    if (!game.last_movement()) return;
    Encoder(game.variant(), out, "", true).write_orders_given(*game.last_movement());
  });
}

void set_last_movement_bytes(Game& game, std::string_view phase) {
  if (!phase.empty()) game.set_last_movement(DecodedPhase(game.variant(), phase).as_written());
}

// All that a game holds but its map: the position, the latest movement phase, the orders given.
py::tuple snapshot(const Game& game) {
  const PyVariant& variant = variant_of(game);
  py::list refused;
  for (const Unit unit : game.refused()) refused.append(py::make_tuple(unit.power, unit.spot));
  return py::make_tuple(state_bytes(game, true), last_movement_bytes(game),
                        orders_to_dict(variant, game.orders()), refused);
}

void restore(Game& game, std::string_view state, std::string_view last_movement,
             const py::dict& orders, const std::vector<std::pair<Power, Spot>>& refused) {
  game.set_position(decode_state(game.map(), state).playable());
  set_last_movement_bytes(game, last_movement);
  for (const auto& [power, texts] : orders) set_orders(game, power, texts);
  for (const auto& [power, spot] : refused) {
    if (spot < kMaxSpots) game.note_refused({spot, power});
  }
}

// Bots play on without strings or records. Returns the number of phases.
int play_out(Game& game, const std::vector<std::string>& bot_names, uint64_t seed,
             uint64_t game_number, int last_year, uint64_t most_phases) {
  const ByPower<Bot> bots = bots_named(bot_names);
  for (const Power power : game.map().powers) {
    if (bots[power] != Bot::kNone) game.clear_orders(power);
  }
  PlayedPhase played;
  uint64_t nb_phases = 0;
  for (const Phase& phase = game.position().phase;
       !phase.is_completed() && phase.year <= last_year && nb_phases < most_phases; ++nb_phases) {
    give_bot_orders(game, bots, {seed, game_number, nb_phases});
    game.process(played);
  }
  return static_cast<int>(nb_phases);
}

}  // namespace

void bind_game(py::module_& module) {
  py::class_<ProcessedPhase>(module, "ProcessedPhase")
      .def_property_readonly(
          "name", [](const ProcessedPhase& self) { return self.played.position.phase.name(); })
      .def_property_readonly("state",
                             [](const ProcessedPhase& self) {
                               return state_to_dict(self.variant(), self.played.position);
                             })
      .def_property_readonly("orders",
                             [](const ProcessedPhase& self) {
                               return orders_to_dict(self.variant(), self.played.orders);
                             })
      .def_property_readonly("results", &results_to_dict);

  py::class_<Game>(module, "Game")
      .def(py::init([](std::shared_ptr<PyVariant> variant) { return Game(std::move(variant)); }),
           py::arg("variant").none(false))
      .def("copy", [](const Game& self) { return self; })
      .def("phase_name", [](const Game& self) { return self.position().phase.name(); })
      .def("year", [](const Game& self) { return self.position().phase.year; })
      .def("is_done", [](const Game& self) { return self.position().phase.is_completed(); })
      .def("nb_candidates", [](const Game& self) { return self.legal_orders().all().size(); })
      .def("alive", [](const Game& self) { return self.position().alive(self.map()); })
      .def("center_counts",
           [](const Game& self) { return self.position().center_counts(self.map()); })
      .def("all_possible_orders", &all_possible_orders)
      .def("orderable_locations", &orderable_locations)
      .def("set_orders", &set_orders)
      .def("orders",
           [](const Game& self) { return orders_to_dict(variant_of(self), self.orders()); })
      .def(
          "clear_orders",
          [](Game& self, py::handle power) { self.clear_orders(variant_of(self).power_of(power)); })
      .def("process",
           [](Game& self) {
             ProcessedPhase phase{self.shared_variant(), {}};
             self.process(phase.played);
             return phase;
           })
      .def("play_out", &play_out)
      .def("state",
           [](const Game& self) { return state_to_dict(variant_of(self), self.position()); })
      .def("set_state",
           [](Game& self, py::handle state) {
             self.set_position(state_from_dict(self.map(), state));
           })
      .def("state_bytes", &state_bytes)
      .def("set_state_bytes",
           [](Game& self, std::string_view state) {
             self.set_position(decode_state(self.map(), state).playable());
           })
      .def("set_phase_bytes",
           [](Game& self, std::string_view phase) {
             self.set_position(DecodedPhase(self.variant(), phase).playable_position());
           })
      .def("last_movement_bytes", &last_movement_bytes)
      .def("set_last_movement_bytes", &set_last_movement_bytes)
      .def("snapshot", &snapshot)
      .def("restore", &restore)
      .def("is_order", [](const Game& self, std::string_view text) {
        try {
          self.variant().parse(text);
          return true;
        } catch (const InputError&) {
          return false;
        }
      });
}

}  // namespace diplo
