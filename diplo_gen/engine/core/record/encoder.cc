#include "record/encoder.h"

#include "record/features.h"
#include "record/fields.h"

namespace diplo {
namespace {

constexpr int kItem = field::kListValue;
constexpr int kValue = WireWriter::kEntryValue;

// Visits one power's entries in a list. They mostly lie together, so it notes where they are.
template <typename Entry>
class EntriesByPower {
 public:
  explicit EntriesByPower(const std::vector<Entry>& entries) : entries_(entries) {
    for (size_t index = 0; index < entries.size(); ++index) ends_[entries[index].power] = index + 1;
    for (size_t index = entries.size(); index--;) starts_[entries[index].power] = index;
  }

  bool has(Power power) const { return ends_[power]; }
  template <typename Visit>
  void for_each(Power power, Visit visit) const {
    for (size_t index = starts_[power]; index < ends_[power]; ++index) {
      if (entries_[index].power == power) visit(entries_[index]);
    }
  }

 private:
  const std::vector<Entry>& entries_;
  ByPower<size_t> starts_{}, ends_{};
};

}  // namespace

std::string victory_note(const Map& map, const Position& position) {
  if (!position.phase.is_completed()) return "";
  const ByPower<int> centers = position.center_counts(map);
  for (const Power power : map.powers) {
    if (centers[power] >= map.centers_to_win) {
      return "Victory by: " + map.power_names[power].substr(0, 3);
    }
  }
  return "";
}

void Encoder::write_state(const Position& position, bool is_first, std::string_view note) {
  using namespace field::state;
  out_.text(kName, position.phase.name());
  out_.text(kMap, map_.name);
  write_units(position);
  write_provinces(kCenters, position.owners, map_.centers);
  if (!is_compact_ || is_first) write_provinces(kInfluence, position.influence, map_.provinces);
  write_builds(position);
  if (!note.empty()) out_.text(kNote, note);
  if (!is_compact_) write_derived_state(position);
}

void Encoder::write_units(const Position& position) {
  const ByPower<LocSet> units = position.units_by_power();
  for (const Power power : map_.powers) {
    out_.message_entry(field::state::kUnits, map_.power_names[power], [&] {
      for (const Loc province : units[power]) {
        out_.text(kItem, map_.spot_names[position.units[province].spot]);
      }
      for (const DislodgedUnit& entry : position.dislodged) {
        if (entry.unit.power == power) out_.text(kItem, "*" + map_.spot_names[entry.unit.spot]);
      }
    });
  }
  for (const DislodgedUnit& entry : position.dislodged) {
    out_.message_entry(field::state::kRetreats, map_.spot_names[entry.unit.spot],
                       [&] { write_locs(kItem, entry.options); });
  }
}

void Encoder::write_provinces(int field, const ByLoc<Power>& holders, LocSet provinces) {
  const auto held = by_holder(holders, provinces);
  for (const Power power : map_.powers) {
    out_.message_entry(field, map_.power_names[power], [&] { write_locs(kItem, held[power]); });
  }
}

void Encoder::write_builds(const Position& position) {
  const ByPower<Adjustment> adjustments = position.adjustments(map_);
  for (const Power power : map_.powers) {
    const Adjustment& own = adjustments[power];
    if (is_compact_ && own.count == 0) continue;
    out_.message_entry(field::state::kBuilds, map_.power_names[power], [&] {
      if (own.count != 0) out_.number(field::builds::kCount, own.count);
      write_locs(field::builds::kHomes, own.sites);
    });
  }
}

void Encoder::write_derived_state(const Position& position) {
  using namespace field::state;
  out_.text(kGameId, game_id_);
  for (const std::string_view rule : {"NO_PRESS", "POWER_CHOICE"}) out_.text(kRules, rule);
  for (const Power power : map_.powers) {
    const std::string& name = map_.power_names[power];
    out_.message_entry(kHomes, name, [&] { write_locs(kItem, map_.homes[power]); });
    out_.entry(kCivilDisorder, name, [&] { out_.number(kValue, 0); });
  }
  out_.text(kHash, std::to_string(position.hash(map_)));
  // Zeros and ones are their own varints.
  out_.nested(kBoardState,
              [&] { write_board_state(map_, position, out_.raw(map_.nb_locs * kBoardColumns)); });
}

void Encoder::write_phase(const PhaseRecord& record, bool is_first) {
  using namespace field::phase;
  const Position& position = record.played.position;
  for (const PowerOrder& given : record.played.orders)
    prefetch(&vocabulary_.text_of_legal(given.order));
  out_.text(kName, position.phase.name());
  out_.nested(kState, [&] { write_state(position, is_first); });
  write_orders(record);
  write_results(record.played.results);
  write_policies(record.decisions);
  write_searches(record.decisions);
  write_values(record.decisions);
  if (is_compact_) return;
  write_possible_orders(position);
  if (!position.phase.is_movement()) return;
  out_.nested(kPrevOrdersState, [&] {
    write_prev_orders_state(map_, &record.played, out_.raw(map_.nb_locs * kPrevOrdersColumns));
  });
}

void Encoder::write_orders_given(const PlayedPhase& played) {
  out_.text(field::phase::kName, played.position.phase.name());
  out_.nested(field::phase::kState, [&] { write_state(played.position, false); });
  write_orders({played, {}});
}

void Encoder::write_last_phase(const Position& position, const Decisions& decisions,
                               std::string_view note) {
  out_.text(field::phase::kName, position.phase.name());
  out_.nested(field::phase::kState, [&] { write_state(position, false, note); });
  write_values(decisions);
}

void Encoder::write_orders(const PhaseRecord& record) {
  const std::vector<PowerOrder>& orders = record.played.orders;
  const EntriesByPower by_power(orders);
  PowerMask has_surplus = 0, has_written = 0;
  for (const PowerOrder& given : orders) has_surplus |= given.executed ? 0 : mask_of(given.power);
  for (const auto& [power, text] : record.decisions.written) has_written |= mask_of(power);

  for (const Power power : map_.powers) {
    out_.message_entry(field::phase::kOrders, map_.power_names[power], [&] {
      by_power.for_each(power, [&](const PowerOrder& given) {
        if (given.executed) write_order(given.order);
      });
    });
    if (!((has_surplus | has_written) & mask_of(power))) continue;
    out_.message_entry(field::phase::kSampledOrders, map_.power_names[power], [&] {
      for (const auto& [writer, text] : record.decisions.written) {
        if (writer == power) out_.text(kItem, text);
      }
      if (has_written & mask_of(power)) return;
      by_power.for_each(power, [&](const PowerOrder& given) { write_order(given.order); });
    });
  }
}

void Encoder::write_results(const std::vector<UnitResult>& results) {
  for (const UnitResult& result : results) {
    out_.message_entry(field::phase::kResults, map_.spot_names[result.unit], [&] {
      result.for_each_label([&](std::string_view label) { out_.text(kItem, label); });
    });
  }
}

void Encoder::write_policies(const Decisions& decisions) {
  using namespace field::policy;
  const EntriesByPower choices(decisions.choices);
  PowerMask knows_first = 0;
  for (const Choice& choice : decisions.choices) {
    if (choice.is_first_choice.has_value()) knows_first |= mask_of(choice.power);
  }
  for (const Power power : map_.powers) {
    const bool votes = decisions.draw_votes & mask_of(power);
    if (!choices.has(power) && !votes && decisions.draw_probs[power] == 0) continue;
    const auto for_each_choice = [&](auto visit) { choices.for_each(power, visit); };
    out_.message_entry(field::phase::kPolicy, map_.power_names[power], [&] {
      int nb_waives = 0;
      for_each_choice([&](const Choice& choice) {
        if (choice.id == kWaiveId) return out_.text(kLocs, "WAIVE_" + std::to_string(nb_waives++));
        out_.text(kLocs, map_.loc_names[map_.province_at(vocabulary_.order(choice.id).unit)]);
      });
      out_.nested(kTokens, [&] { for_each_choice([&](auto& choice) { out_.varint(choice.id); }); });
      out_.nested(kLogProbs,
                  [&] { for_each_choice([&](auto& choice) { out_.raw_float(choice.log_prob); }); });
      if (votes) out_.number(kDrawAction, 1);
      if (decisions.draw_probs[power] != 0) out_.real(kDrawProb, decisions.draw_probs[power]);
      if (!(knows_first & mask_of(power))) return;
      out_.nested(kIsFirstChoice, [&] {
        for_each_choice([&](auto& choice) { out_.varint(choice.is_first_choice == true); });
      });
    });
  }
}

void Encoder::write_searches(const Decisions& decisions) {
  for (const SearchRecord& search : decisions.searches) {
    out_.message_entry(field::phase::kSearch, map_.power_names[search.power], [&] {
      for (const auto& set : search.order_sets) {
        out_.nested(field::search::kOrderSets, [&] {
          out_.nested(field::order_set::kTokens, [&] {
            for (const OrderId id : set.first) out_.varint(id);
          });
          out_.real(field::order_set::kProbability, set.second);
        });
      }
      out_.real(field::search::kValue, search.value);
    });
  }
}

void Encoder::write_values(const Decisions& decisions) {
  for (const Power power : map_.powers) {
    const std::string& name = map_.power_names[power];
    if (decisions.valued & mask_of(power)) {
      out_.entry(field::phase::kStateValue, name,
                 [&] { out_.real(kValue, decisions.values[power]); });
    }
    const int64_t version = decisions.versions[power];
    if (version == kNoVersion) continue;
    out_.entry(field::phase::kModelVersions, name, [&] { out_.number(kValue, version); });
  }
}

void Encoder::write_possible_orders(const Position& position) {
  legal_.list(map_, position);
  for (Loc loc = 0; loc < map_.nb_locs; ++loc) {
    out_.message_entry(field::phase::kPossibleOrders, map_.loc_names[loc], [&] {
      out_.padded_texts<OrderText>(kItem, legal_.all().size(), [&](auto write) {
        legal_.for_each_listed(map_, loc,
                               [&](Order order) { write(vocabulary_.text_of_legal(order)); });
      });
    });
  }
  for (const std::string& name : map_.impassable) {
    out_.message_entry(field::phase::kPossibleOrders, name, [] {});
  }
}

void Encoder::write_order(Order order) {
  const OrderId id = vocabulary_.id(order);
  // The past of a start may be another engine's record, with orders that are never legal.
  if (id == kPaddingId) return out_.text(kItem, order_text(map_, order));
  out_.text(kItem, vocabulary_.text(id));
}

void Encoder::write_locs(int field, LocSet locs) {
  for (const Loc loc : locs) out_.text(field, map_.loc_names[loc]);
}

}  // namespace diplo
