#include "play/trajectory.h"

#include <algorithm>
#include <cmath>

#include "record/encoder.h"
#include "record/fields.h"

namespace diplo {

constexpr float kMostLogProb = 1e-3f;  // for rounding

Trajectory::Trajectory(const Game& start, uint64_t seed, uint64_t game_number, EndingRules rules,
                       ByPower<Bot> bots)
    : game_(start.shared_variant()),
      seed_(seed),
      game_number_(game_number),
      referee_(rules),
      bots_(bots) {
  const Phase phase = start.position().phase;
  if (phase.is_completed()) throw InputError("a game cannot start from a completed position");
  if (start.last_movement()) game_.set_last_movement(*start.last_movement());
  set_position(start.position());
  if (is_done()) {
    throw InputError("a game cannot start in " + phase.name() + ": with max_nb_years " +
                     std::to_string(rules.max_nb_years) + ", play stops on reaching " +
                     std::to_string(kFirstYear + rules.max_nb_years));
  }
}

const Position& Trajectory::position(int phase_ix) const {
  return phase_ix == nb_phases() ? game_.position() : record(phase_ix).played.position;
}

const Decisions& Trajectory::decisions(int phase_ix) const {
  return phase_ix == nb_phases() ? pending_ : record(phase_ix).decisions;
}

void Trajectory::forget_history() {
  keeps_history_ = false;
  if (history_.empty()) return;
  nb_forgotten_ = nb_phases() - 1;
  history_.erase(history_.begin(), history_.end() - 1);
}

void Trajectory::require_play() const {
  if (is_done()) throw InputError("the game is over");
}

void Trajectory::require_finite(Power power, const char* what, float number) const {
  if (std::isfinite(number)) return;
  throw InputError(what + (" of " + map().power_names[power]) + " is not finite");
}

void Trajectory::start_decision(Power power) {
  require_play();
  if (has_decided_ & mask_of(power)) throw InputError(map().power_names[power] + " decided twice");
  has_decided_ |= mask_of(power);
}

// A finished game has values of 0: nothing is left to earn.
void Trajectory::open_phase() {
  pending_ = {};
  has_decided_ = has_choices_ = 0;
  if (is_done()) pending_.valued = map().playing;
  alive_ = game_.position().alive(map());
}

void Trajectory::take_choices(PowerMask powers, const std::vector<Choice>& choices,
                              const float* values, int64_t version) {
  for (const Power power : map().powers) {
    if (!(powers & mask_of(power))) continue;
    start_decision(power);
    assess(power, values[power], 0, version);
  }
  has_choices_ |= powers;
  pending_.choices.reserve(pending_.choices.size() + choices.size());
  for (const Choice& choice : choices) {
    if (powers & mask_of(choice.power)) pending_.choices.push_back(choice);
  }
}

void Trajectory::give(Power power, const Texts& orders, const std::vector<float>& log_probs) {
  if (!log_probs.empty() && log_probs.size() != orders.size()) {
    throw InputError("a decision needs one log-probability for each order, or none");
  }
  for (const float log_prob : log_probs) {
    require_finite(power, "a log-probability", log_prob);
    if (log_prob <= kMostLogProb) continue;
    throw InputError("a log-probability of " + map().power_names[power] + " is above 0");
  }
  const Variant& variant = game_.variant();
  std::vector<WrittenOrder> written;
  for (const std::string_view text : orders) written.push_back(variant.parse(text));
  start_decision(power);

  const size_t nb_before = game_.orders().size();
  bool is_verbatim = true;
  for (size_t index = 0; index < orders.size(); ++index) {
    const std::optional<Order> legal = game_.interpret(power, written[index]);
    const OrderId id = variant.vocabulary.id(legal.value_or(written[index].order));
    game_.give(power, written[index]);
    is_verbatim &= legal && variant.vocabulary.text(id) == orders[index];
    if (!log_probs.empty()) pending_.choices.push_back({power, id, log_probs[index]});
  }
  if (is_verbatim && game_.orders().size() == nb_before + orders.size()) return;
  for (const std::string_view text : orders) pending_.written.emplace_back(power, text);
}

void Trajectory::assess(Power power, std::optional<float> value, float draw_prob, int64_t version) {
  require_play();
  require_finite(power, "the value", value.value_or(0));
  require_finite(power, "the draw_prob", draw_prob);
  // Nothing trains a model's value of a power that is out.
  if (value && alive_ & mask_of(power)) {
    pending_.values[power] = *value;
    pending_.valued |= mask_of(power);
  }
  pending_.draw_probs[power] = draw_prob;
  pending_.versions[power] = version;
}

void Trajectory::note_search(SearchRecord search) {
  require_play();
  require_finite(search.power, "the searched value", search.value);
  pending_.searches.push_back(std::move(search));
}

void Trajectory::step() {
  require_play();
  ByPower<Bot> bots = bots_;
  for (const Power power : map().powers) {
    if (has_decided_ & mask_of(power)) bots[power] = Bot::kNone;
  }
  // By power, so that the record does not depend on which model answered first.
  const auto by_power = [](const Choice& a, const Choice& b) { return a.power < b.power; };
  auto& choices = pending_.choices;
  if (!std::is_sorted(choices.begin(), choices.end(), by_power)) {
    std::stable_sort(choices.begin(), choices.end(), by_power);
  }
  for (const Choice& choice : choices) {
    if (!(has_choices_ & mask_of(choice.power))) continue;
    game_.give_legal(choice.power, game_.variant().vocabulary.order(choice.id));
  }
  give_bot_orders(game_, bots, key());
  process();
}

void Trajectory::process() {
  const bool draw_agreed =
      referee_.vote_on_draw(map(), game_.position(), key().for_draw_votes(), pending_);
  if (keeps_history_ || history_.empty()) {
    history_.emplace_back();
  } else {
    ++nb_forgotten_;
  }
  PhaseRecord& record = history_.back();
  game_.process(record.played);
  record.decisions = std::move(pending_);
  ending_ = referee_.judge(map(), game_.position(), draw_agreed);
  open_phase();
}

void Trajectory::replay(const DecodedPhase& phase) {
  set_position(phase.playable_position());
  for (const Power power : map().powers) give(power, phase.as_sampled[power], {});
  auto written = std::move(pending_.written);
  pending_ = phase.decisions;
  pending_.written = std::move(written);
  process();
}

void Trajectory::set_position(Position position) {
  const PlayedPhase* last = game_.last_movement();
  std::optional<PlayedPhase> kept = last ? std::optional(*last) : std::nullopt;
  game_.set_position(std::move(position));
  if (kept) game_.set_last_movement(std::move(*kept));
  if (!is_done()) ending_ = referee_.judge_position(map(), game_.position());
  open_phase();
}

void Trajectory::end(std::string reason) {
  if (!is_done()) ending_ = {std::move(reason), ""};
  open_phase();
}

int Trajectory::history_start(int phase_ix) const {
  constexpr int kLongestGap = 3;  // a movement phase, its retreats, and winter
  for (int earlier = phase_ix - 1; earlier >= std::max(0, phase_ix - kLongestGap); --earlier) {
    if (position(earlier).phase.is_movement()) return earlier;
  }
  return phase_ix;
}

ByPower<int> Trajectory::count_transitions(int begin, int end) const {
  ByPower<int> counts{};
  for (int phase_ix = begin; phase_ix < end; ++phase_ix) {
    PowerMask ordered = 0;
    for (const PowerOrder& given : record(phase_ix).played.orders) {
      if (given.executed) ordered |= mask_of(given.power);
    }
    for (Power power = 0; power < kNumPowers; ++power) counts[power] += ordered >> power & 1;
  }
  return counts;
}

void Trajectory::encode_phases(int begin, int end, std::string_view game_id, bool is_compact,
                               WireWriter& out) const {
  Encoder encoder(game_.variant(), out, game_id, is_compact);
  for (int phase_ix = begin; phase_ix < end; ++phase_ix) {
    if (phase_ix + 2 < end) prefetch(&record(phase_ix + 2));
    if (phase_ix + 1 < end) record(phase_ix + 1).prefetch_lists();
    out.nested(field::game::kPhases, [&] { encoder.write_phase(record(phase_ix), phase_ix == 0); });
  }
}

void Trajectory::encode_last_phase(std::string_view game_id, bool is_compact,
                                   WireWriter& out) const {
  Encoder encoder(game_.variant(), out, game_id, is_compact);
  out.nested(field::game::kPhases,
             [&] { encoder.write_last_phase(game_.position(), pending_, ending_.note); });
}

}  // namespace diplo
