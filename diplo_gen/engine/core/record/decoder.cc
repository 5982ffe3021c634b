#include "record/decoder.h"

#include "record/fields.h"
#include "record/wire.h"

namespace diplo {
namespace {

// An entry of a map by string. A value that was left out is its type's default.
class Entry {
 public:
  explicit Entry(std::string_view bytes) {
    for (WireReader reader(bytes); reader.next();) {
      if (reader.field() == WireWriter::kEntryKey) key = reader.bytes();
      if (reader.field() == WireWriter::kEntryValue) value_ = reader;
    }
  }

  std::string_view message() const { return value_ ? value_->bytes() : std::string_view(); }
  float real() const { return value_ ? value_->real() : 0; }
  int64_t number() const { return value_ ? value_->number() : 0; }

  template <typename Visit>
  void for_each_text(Visit visit) const {
    for (WireReader list(message()); list.next();) {
      if (list.field() == field::kListValue) visit(list.bytes());
    }
  }
  Texts texts() const {
    Texts all;
    for_each_text([&](std::string_view text) { all.push_back(text); });
    return all;
  }
  std::vector<float> reals() const {
    std::vector<float> all;
    for (WireReader list(message()); list.next();) {
      if (list.field() == field::kListValue) list.append_reals(all);
    }
    return all;
  }

  std::string_view key;

 private:
  std::optional<WireReader> value_;
};

void read_state(const Map& map, std::string_view bytes, PositionBuilder& builder, Detail detail) {
  using namespace field::state;
  Texts retreats;  // They refer to the units, which may come after them.
  for (WireReader reader(bytes); reader.next();) {
    const int number = reader.field();
    if (number == kName) builder.set_phase(reader.bytes());
    if (number == kRetreats) retreats.push_back(reader.bytes());
    const bool is_wanted = number == kInfluence && detail == Detail::kAll;
    if (number != kUnits && number != kCenters && !is_wanted) continue;
    const Entry entry(reader.bytes());
    if (entry.message().empty()) continue;
    const Power power = map.power_named(entry.key);
    entry.for_each_text([&](std::string_view text) {
      if (number == kUnits) builder.add_unit(power, text);
      if (number == kCenters) builder.add_center(power, text);
      if (number == kInfluence) builder.add_influence(power, text);
    });
  }
  for (const std::string_view encoded : retreats) {
    const Entry entry(encoded);
    builder.add_retreats("", entry.key, entry.texts());
  }
}

float read_temperature(std::string_view kwargs) {
  for (WireReader reader(kwargs); reader.next();) {
    if (reader.field() == field::kwargs::kTemperature) return reader.real();
  }
  return 0;
}

ModelSpan read_span(const Map& map, std::string_view bytes) {
  using namespace field::model_span;
  ModelSpan span;
  for (WireReader reader(bytes); reader.next();) {
    if (reader.field() == kPowers) span.powers |= mask_of(map.power_named(reader.bytes()));
    if (reader.field() == kFirstPhaseIx) span.first_phase_ix = reader.number();
    if (reader.field() == kHasForeignValues) span.has_foreign_values = reader.number();
  }
  return span;
}

PowerMask read_searchers(const Map& map, std::string_view reanalysis) {
  PowerMask powers = 0;
  for (WireReader reader(reanalysis); reader.next();) {
    if (reader.field() != field::reanalysis::kSearchers) continue;
    powers |= mask_of(map.power_named(reader.bytes()));
  }
  return powers;
}

OrderId checked_id(const Variant& variant, int64_t token) {
  if (token < 0 || token >= variant.vocabulary.size()) {
    throw InputError("no order has the id " + std::to_string(token));
  }
  return static_cast<OrderId>(token);
}

}  // namespace

PositionBuilder decode_state(const Map& map, std::string_view bytes) {
  PositionBuilder builder(map);
  read_state(map, bytes, builder, Detail::kAll);
  return builder;
}

DecodedPhase::DecodedPhase(const Variant& variant, std::string_view bytes, Detail detail)
    : variant(variant), state(variant.map), bytes_(bytes) {
  using namespace field::phase;
  orders.reserve(variant.map.centers_to_win * 2);
  for (WireReader reader(bytes); reader.next();) {
    const int number = reader.field();
    if (number == kName) state.set_phase(reader.bytes());
    if (number == kState) read_state(variant.map, reader.bytes(), state, detail);
    if (number != kOrders && number != kSampledOrders && number != kPolicy &&
        number != kStateValue && number != kModelVersions && number != kSearch) {
      continue;
    }
    const Entry entry(reader.bytes());
    const Power power = variant.map.power_named(entry.key);
    if (number == kOrders) {
      entry.for_each_text(
          [&](std::string_view text) { orders.emplace_back(power, variant.parse(text)); });
    }
    const bool is_sampled =
        number == kSampledOrders || (number == kOrders && as_sampled[power].empty());
    if (is_sampled && detail == Detail::kAll) as_sampled[power] = entry.texts();
    if (number == kPolicy) read_policy(power, entry.message());
    if (number == kSearch) read_search(power, entry.message());
    if (number == kStateValue) {
      decisions.values[power] = entry.real();
      decisions.valued |= mask_of(power);
    }
    if (number == kModelVersions) decisions.versions[power] = entry.number();
  }
}

void DecodedPhase::read_policy(Power power, std::string_view bytes) {
  using namespace field::policy;
  thread_local std::vector<int64_t> tokens, firsts;
  thread_local std::vector<float> log_probs;
  tokens.clear();
  firsts.clear();
  log_probs.clear();
  for (WireReader reader(bytes); reader.next();) {
    if (reader.field() == kTokens) reader.append_numbers(tokens);
    if (reader.field() == kLogProbs) reader.append_reals(log_probs);
    if (reader.field() == kIsFirstChoice) reader.append_numbers(firsts);
    if (reader.field() == kDrawProb) decisions.draw_probs[power] = reader.real();
    if (reader.field() == kDrawAction && reader.number()) decisions.draw_votes |= mask_of(power);
  }
  if (tokens.size() != log_probs.size()) {
    throw InputError("the policy of " + variant.map.power_names[power] +
                     " does not have one log-probability for each token");
  }
  for (size_t index = 0; index < tokens.size(); ++index) {
    decisions.choices.push_back({power, checked_id(variant, tokens[index]), log_probs[index]});
    if (index < firsts.size()) decisions.choices.back().is_first_choice = firsts[index] != 0;
  }
}

void DecodedPhase::read_search(Power power, std::string_view bytes) {
  SearchRecord& search = decisions.searches.emplace_back(SearchRecord{power, 0, {}});
  for (WireReader reader(bytes); reader.next();) {
    if (reader.field() == field::search::kValue) search.value = reader.real();
    if (reader.field() != field::search::kOrderSets) continue;
    auto& [ids, probability] = search.order_sets.emplace_back();
    std::vector<int64_t> tokens;
    for (WireReader set(reader.bytes()); set.next();) {
      if (set.field() == field::order_set::kTokens) set.append_numbers(tokens);
      if (set.field() == field::order_set::kProbability) probability = set.real();
    }
    for (const int64_t token : tokens) ids.push_back(checked_id(variant, token));
  }
}

Position DecodedPhase::playable_position() const {
  PositionBuilder builder = state;
  if (!builder.lacks_retreat_options()) return builder.playable();
  const Map& map = variant.map;
  for (WireReader reader(bytes_); reader.next();) {
    if (reader.field() != field::phase::kPossibleOrders) continue;
    Entry(reader.bytes()).for_each_text([&](std::string_view text) {
      const Order order = variant.parse(text).order;
      const std::string& unit = map.spot_names[order.unit];
      if (order.kind == OrderKind::kDisband) builder.add_retreats("", unit, {});
      if (order.kind == OrderKind::kRetreat)
        builder.add_retreats("", unit, {map.loc_names[order.to]});
    });
  }
  return builder.playable();
}

PlayedPhase DecodedPhase::as_written() const {
  PlayedPhase played{state.as_written(), {}, {}};
  played.orders.reserve(orders.size());
  for (const auto& [power, written] : orders) played.orders.push_back({written.order, power});
  return played;
}

DecodedGame::DecodedGame(const Map& map, std::string_view bytes) {
  using namespace field::game;
  for (WireReader reader(bytes); reader.next();) {
    const int number = reader.field();
    if (number == kId) id = reader.bytes();
    if (number == kPhases) phases.push_back(reader.bytes());
    if (number == kPreviousMovement) previous_movement = reader.bytes();
    if (number == kStartPhaseIx) start_phase_ix = static_cast<int>(reader.number());
    if (number == kFirstPhaseIx) first_phase_ix = static_cast<int16_t>(reader.number());
    if (number == kIsPartial) is_partial = reader.number();
    if (number == kDoneReason) has_ending = !reader.bytes().empty();
    if (number == kLearnerPowers) learners |= mask_of(map.power_named(reader.bytes()));
    if (number == kCutShort) cut_short |= mask_of(map.power_named(reader.bytes()));
    if (number == kSeed) seed = reader.number();
    if (number == kGameNumber) game_number = reader.number();
    if (number == kMeaning) meaning = reader.bytes();
    if (number == kModels) models.push_back(read_span(map, reader.bytes()));
    if (number == kMemories) memories.push_back(reader.bytes());
    if (number == kReanalysis) searchers = read_searchers(map, reader.bytes());
    if (number == kKwargs) {
      const Entry entry(reader.bytes());
      temperatures[map.power_named(entry.key)] = read_temperature(entry.message());
    }
    if (number != kRewards && number != kReturns) continue;
    const Entry entry(reader.bytes());
    (number == kRewards ? rewards : returns)[map.power_named(entry.key)] = entry.reals();
  }
  if (!learners) learners = map.playing;
  if (phases.empty()) throw InputError("the game has no phases");
  if (start_phase_ix < 0 || start_phase_ix >= static_cast<int>(phases.size())) {
    throw InputError("start_phase_ix is outside the game's phases");
  }
}

Phase decode_phase_name(std::string_view phase) {
  for (WireReader reader(phase); reader.next();) {
    if (reader.field() == field::phase::kName) return Phase::named(reader.bytes());
    if (reader.field() != field::phase::kState) continue;
    for (WireReader state(reader.bytes()); state.next();) {
      if (state.field() == field::state::kName) return Phase::named(state.bytes());
    }
  }
  throw InputError("the phase has no name");
}

std::string_view decode_map_name(std::string_view saved_game) {
  for (WireReader reader(saved_game); reader.next();) {
    if (reader.field() == field::game::kMap) return reader.bytes();
  }
  return "";
}

}  // namespace diplo
