#include "board.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <stdexcept>
#include <string>

namespace diplo::kernel {
namespace {

// Columns of board_state and of prev_orders_state. Those of an owner are the first of seven.
constexpr int kArmy = 0, kFleet = 1, kUnitOwner = 3, kDislodgedOwner = 16, kSea = 25;
constexpr int kCenterOwner = 27, kNeutral = 34;
constexpr int kIssuer = 3, kMoved = 12, kSupported = 13, kDestinationHolder = 24;

bool is_binary(const uint8_t* cells, int count) {
  uint8_t bits = 0;
  for (int index = 0; index < count; ++index) bits |= cells[index];
  return bits <= 1;
}

// Seven cells of 0 or 1 as seven bits. An eighth cell must follow them.
PowerMask mask_of(const uint8_t* cells) {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  uint64_t bytes;
  std::memcpy(&bytes, cells, sizeof bytes);
  return (bytes * 0x0102040810204080) >> 56 & 0x7f;
}

// kPowers for nobody.
int first_of(PowerMask powers) { return __builtin_ctz(powers | 1 << kPowers); }

bool has_several(PowerMask powers) { return powers & (powers - 1); }

}  // namespace

Board::Board(const Geography& geography, const Request& request)
    : option_orders(std::max(request.most_options, request.most_candidates)),
      option_provinces(request.most_options),
      geography_(geography),
      request_(request),
      is_carried_(geography.nb_actions) {
  std::iota(option_orders.begin(), option_orders.end(), 0);
  if (request.candidates && request.options) places_by_id_.resize(geography.orders.size());
}

void Board::read(int board) {
  board_ = board;
  read_position();
  const int nb_options = request_.options ? read_steps() : 0;
  if (request_.candidates) {
    const int count = request_.candidate_counts[board_];
    if (count < 0 || count > request_.most_candidates) {
      refuse("candidate_counts", "is not within the candidates");
    }
    const int32_t* ids = request_.candidates + board_ * request_.most_candidates;
    candidate_ids_.assign(ids, ids + count);
    read_orders("candidates", candidate_ids_.data(), count);
  } else {
    read_orders("options", request_.options + board_ * request_.most_options, nb_options);
    find_crossings();
  }
  if (request_.options) read_options(nb_options);
}

void Board::read_position() {
  const uint8_t* state = request_.board_state + board_ * kLocs * kBoardColumns;
  const uint8_t* previous = request_.prev_orders_state + board_ * kLocs * kPrevOrdersColumns;
  if (!is_binary(state, kLocs * kBoardColumns)) refuse("board_state", "has a number above 1");
  if (!is_binary(previous, kLocs * kPrevOrdersColumns)) {
    refuse("prev_orders_state", "has a number above 1");
  }
  position.units = position.centers = {};
  std::array<int, kPowers + 1> nb_units{}, nb_centers{};
  PowerMask living = 0;
  bool is_muddled = false;
  for (int row = 0; row < kLocs; ++row, state += kBoardColumns, previous += kPrevOrdersColumns) {
    const PowerMask unit = position.unit_owner[row] = mask_of(state + kUnitOwner);
    const PowerMask dislodged = position.dislodged_owner[row] = mask_of(state + kDislodgedOwner);
    const PowerMask center = position.center_owner[row] = mask_of(state + kCenterOwner);
    position.issuer[row] = mask_of(previous + kIssuer);
    position.destination_holder[row] = mask_of(previous + kDestinationHolder);
    position.is_army[row] = state[kArmy] & 1;
    position.is_fleet[row] = state[kFleet] & 1;
    position.is_sea[row] = state[kSea] & 1;
    position.is_neutral[row] = state[kNeutral] & 1;
    position.has_moved[row] = previous[kMoved] & 1;
    position.has_supported[row] = previous[kSupported] & 1;

    const bool has_unit = unit != 0, is_center = geography_.is_center[row];
    is_muddled |= has_several(unit) || has_several(center) || (center && !is_center);
    is_muddled |= position.is_army[row] + position.is_fleet[row] != has_unit;
    if (!geography_.is_province[row]) continue;
    living |= unit | dislodged | center;
    ++nb_units[first_of(unit)];
    ++nb_centers[first_of(center)];
    position.units.add_if(has_unit, row);
    position.centers.add_if(is_center, row);
  }
  if (is_muddled) refuse("board_state", "has a unit or a centre that cannot be");
  position.living = living;
  std::copy_n(nb_units.begin(), kPowers, position.nb_units.begin());
  std::copy_n(nb_centers.begin(), kPowers, position.nb_centers.begin());
  std::copy_n(request_.builds_due + board_ * kPowers, kPowers, position.builds_due.begin());
  const int32_t* phase = request_.phase + board_ * kPhaseColumns;
  position.season = phase[0];
  position.phase_type = phase[1];
  position.year = phase[2];
  const auto is_of_three = [](int number) { return number >= 0 && number < 3; };
  if (!is_of_three(position.season) || !is_of_three(position.phase_type)) {
    refuse("phase", "has no such season or type");
  }
}

int Board::read_steps() {
  int nb_options = 0;
  for (int power = 0; power < kPowers; ++power) {
    const ptrdiff_t seat = board_ * kPowers + power;
    const int count = request_.step_counts[seat];
    if (count < 0 || count > request_.most_steps) refuse("step_counts", "is not within the steps");
    steps[power].resize(count);
    ptrdiff_t place = seat * request_.most_steps;
    for (Step& step : steps[power]) {
      step = {request_.step_starts[place], request_.step_sizes[place]};
      ++place;
      if (step.size < 1) refuse("step_sizes", "has a step without options");
      if (step.start < 0 || step.start + step.size > request_.most_options) {
        refuse("step_starts", "has a step that is not within the options");
      }
      nb_options = std::max(nb_options, step.start + step.size);
    }
  }
  return nb_options;
}

template <typename Id>
void Board::read_orders(const char* input, const Id* ids, int count) {
  orders.resize(count);
  is_named = {};
  if (!count) return;
  if (!position.living) refuse(input, "has orders, though no power is in the game");
  // A dislodged unit is ordered before a standing one, and a build where there is neither.
  // WAIVE has row 0, which may be nobody's. Such a row goes to the first living power.
  for (int row = 0; row < kLocs; ++row) {
    PowerMask claims = position.living;
    for (const PowerMask owner :
         {position.dislodged_owner[row], position.unit_owner[row], position.center_owner[row]}) {
      claims = claims & owner ? claims & owner : claims;
    }
    viewers_[row] = static_cast<uint8_t>(first_of(claims));
  }
  const Order* const known = geography_.orders.data();
  const size_t nb_ids = geography_.orders.size();
  for (Order& order : orders) {
    const auto id = static_cast<size_t>(*ids++);
    if (id >= nb_ids) refuse(input, "has an id that no order has");
    const Order& facts = known[id];
    const uint8_t viewer = viewers_[facts.unit];
    order = facts;
    order.viewer = viewer;
    ByLoc<bool>& named = is_named[viewer];
    named[facts.unit] = named[facts.target] = named[facts.destination] = true;
  }
}

void Board::read_options(int count) {
  const ptrdiff_t first = board_ * request_.most_options;
  std::copy_n(request_.option_provinces + first, count, option_provinces.begin());
  bool is_outside = false;
  for (int option = 0; option < count; ++option) {
    is_outside |= static_cast<unsigned>(option_provinces[option] + 1) > kLocs;
  }
  if (is_outside) refuse("option_provinces", "has a row that the board has not");
  if (!request_.candidates) return;

  // The options are the candidates in another order.
  const int nb_candidates = static_cast<int>(candidate_ids_.size());
  for (int place = 0; place < nb_candidates; ++place) places_by_id_[candidate_ids_[place]] = place;
  for (int option = 0; option < count; ++option) {
    const int id = request_.options[first + option];
    const int place = static_cast<size_t>(id) < places_by_id_.size() ? places_by_id_[id] : 0;
    if (place >= nb_candidates || candidate_ids_[place] != id) {
      refuse("options", "has an order that is not among the candidates");
    }
    option_orders[option] = place;
  }
}

// Steps go by province, so it is known before any draw whether a later own fleet can convoy.
void Board::find_crossings() {
  const auto is_crossing = [](const Order& order) { return order.verb() == kMoveVia; };
  if (std::none_of(orders.begin(), orders.end(), is_crossing)) return;
  std::fill(is_carried_.begin(), is_carried_.end(), 0);
  for (const Order& order : orders) {
    if (order.verb() != kConvoy) continue;
    is_carried_[order.action] |=
        order.origin > order.helped && order.viewer == viewers_[order.target];
  }
  for (Order& order : orders) {
    if (is_crossing(order)) order.crossing = 1 << is_carried_[order.action];
  }
}

void Board::refuse(const char* input, const char* fault) const {
  throw std::invalid_argument(std::string("the input '") + input + "' of board " +
                              std::to_string(board_) + " " + fault);
}

}  // namespace diplo::kernel
