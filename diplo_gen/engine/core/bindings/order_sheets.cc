// The orders of one phase as PettingZoo's agents give them: an id from each power in each turn.
#include "bindings/arrays.h"

namespace diplo {
namespace {

constexpr OrderId kPass = kPaddingId;

// One power's steps, with its units in alphabetical order.
struct Sheet {
  std::vector<StepLists::Step> steps;
  size_t nb_taken = 0;
  LocSet ordered{};
  std::vector<OrderId> orders;

  bool is_full() const { return nb_taken == steps.size(); }
};

// The arrays of one board, of which each agent gets copies of its own.
struct Feature {
  py::object name;
  py::array batch;
  Shape shape;
};

class OrderSheets {
 public:
  explicit OrderSheets(const Game& game)
      : owner_(game.shared_variant()), variant_(variant_of(game)), lists_(variant_) {
    BoardInputs board(variant_.map, 1);
    board.set(0, game, game.position(), game.last_movement());
    for (const auto& [name, value] : board.finish()) {
      const auto batch = value.cast<py::array>();
      features_.push_back({py::reinterpret_borrow<py::object>(name), batch,
                           Shape(batch.shape() + 1, batch.shape() + batch.ndim())});
    }
    lists_.add(game);
    const auto rank = [&](StepLists::Step step) {
      return variant_.alphabetical_rank[lists_.provinces[step.start]];
    };
    auto first = lists_.steps.begin();
    for (Power power = 0; power < kNumPowers; first += lists_.step_counts[power++]) {
      auto& steps = sheets_[power].steps;
      steps.assign(first, first + lists_.step_counts[power]);
      std::sort(steps.begin(), steps.end(), [&](auto a, auto b) { return rank(a) < rank(b); });
    }
  }

  // Takes an action for each power of the map, and returns the infos. One that the mask does not
  // allow uses up the step without an order.
  py::dict write(const std::vector<py::int_>& actions) {
    if (actions.size() != variant_.map.powers.size()) throw InputError("give an action a power");
    py::dict infos;
    auto action = actions.begin();
    for (const Power power : variant_.map.powers) {
      int overflow = 0;  // The number is then -1.
      const long long id = PyLong_AsLongLongAndOverflow((action++)->ptr(), &overflow);
      py::dict info;
      info[was_legal_] = py::bool_(write_one(sheets_[power], id));
      infos[variant_.power_names[power]] = info;
    }
    return infos;
  }

  bool are_full() const {
    return std::all_of(sheets_.begin(), sheets_.end(), std::mem_fn(&Sheet::is_full));
  }

  // Of the powers that have given any.
  py::dict orders() const {
    py::dict by_power;
    for (const Power power : variant_.map.powers) {
      py::list texts;
      for (const OrderId id : sheets_[power].orders) texts.append(variant_.order_texts[id]);
      if (!texts.empty()) by_power[variant_.power_names[power]] = texts;
    }
    return by_power;
  }

  // `slots` has what each power of the map sees as its `power`.
  py::dict observe(const py::tuple& slots) const {
    py::dict observations;
    for (const Power power : variant_.map.powers) {
      const Sheet& sheet = sheets_[power];
      py::dict seen;
      for (const Feature& feature : features_) {
        py::array copy(feature.batch.dtype(), feature.shape);
        std::memcpy(copy.mutable_data(), feature.batch.data(), copy.nbytes());
        seen[feature.name] = copy;
      }
      auto orders = filled<int32_t>({variant_.map.nb_locs}, 0);
      std::copy(sheet.orders.begin(), sheet.orders.end(), orders.mutable_data());
      seen[own_orders_] = orders;
      seen[power_] = slots[observations.size()];

      py::dict observation;
      observation[observation_] = seen;
      observation[action_mask_] = mask(sheet);
      observations[variant_.power_names[power]] = observation;
    }
    return observations;
  }

 private:
  // Calls visit(id, place) for each open option of the next step.
  template <typename Visit>
  void for_each_open(const Sheet& sheet, Visit visit) const {
    const StepLists::Step step = sheet.steps[sheet.nb_taken];
    for (int place = step.start; place < step.start + step.size; ++place) {
      if (lists_.is_open(place, sheet.ordered)) visit(lists_.options[place], place);
    }
  }

  bool write_one(Sheet& sheet, long long action) const {
    if (sheet.is_full()) return action == kPass;
    int found = -1;
    for_each_open(sheet, [&](OrderId id, int place) { found = id == action ? place : found; });
    ++sheet.nb_taken;
    if (found < 0) return false;
    sheet.orders.push_back(lists_.options[found]);
    lists_.close(found, sheet.ordered);
    return true;
  }

  py::array_t<int8_t> mask(const Sheet& sheet) const {
    auto mask = filled<int8_t>({variant_.vocabulary.size()}, 0);
    int8_t* const cells = mask.mutable_data();
    if (sheet.is_full()) {
      cells[kPass] = 1;
    } else {
      for_each_open(sheet, [&](OrderId id, int) { cells[id] = 1; });
    }
    return mask;
  }

  std::shared_ptr<const Variant> owner_;
  const PyVariant& variant_;
  StepLists lists_;
  ByPower<Sheet> sheets_;
  std::vector<Feature> features_;
  // Made once a phase, since each is a key some forty times in it.
  const py::str was_legal_{"was_legal"}, own_orders_{"own_orders"}, power_{"power"};
  const py::str observation_{"observation"}, action_mask_{"action_mask"};
};

}  // namespace

void bind_order_sheets(py::module_& module) {
  py::class_<OrderSheets>(module, "OrderSheets")
      .def(py::init<const Game&>())
      .def("write", &OrderSheets::write)
      .def("are_full", &OrderSheets::are_full)
      .def("orders", &OrderSheets::orders)
      .def("observe", &OrderSheets::observe);
}

}  // namespace diplo
