#include "rules/game.h"

#include <algorithm>

#include "rules/adjudication.h"

namespace diplo {
namespace {

template <typename T, typename Predicate>
void erase_where(std::vector<T>& items, Predicate predicate) {
  items.erase(std::remove_if(items.begin(), items.end(), predicate), items.end());
}

}  // namespace

Game::Game(std::shared_ptr<const Variant> variant)
    : variant_(std::move(variant)), position_(Position::opening(map())) {}

const LegalOrders& Game::legal_orders() const {
  if (!legal_.is_current) legal_.orders.list(map(), position_);
  legal_.is_current = true;
  return legal_.orders;
}

void Game::set_position(Position position) {
  position_ = std::move(position);
  orders_.clear();
  refused_.clear();
  last_movement_.reset();
  legal_.is_current = false;
}

std::optional<Order> Game::interpret(Power power, const WrittenOrder& written) const {
  const LegalOrders& legal = legal_orders();
  const bool is_typed = written.has_unit_type && written.has_target_type;
  if (is_typed && legal.allows(map(), power, written.order)) return written.order;
  const Order order = complete_order(map(), position_, written);
  return legal.allows(map(), power, order) ? std::optional(order) : std::nullopt;
}

bool Game::give(Power power, const WrittenOrder& written) {
  const std::optional<Order> order = interpret(power, written);
  if (!order) {
    // A waive that is not due is no mistake: it asks for nothing.
    if (written.order.kind == OrderKind::kWaive) return position_.phase.is_winter();
    const Spot unit = complete_order(map(), position_, written).unit;
    if (!position_.phase.is_movement() && unit != kNoSpot) note_refused({unit, power});
    return false;
  }
  if (!position_.phase.is_winter()) {
    erase_where(orders_, [&](const PowerOrder& given) { return given.order.unit == order->unit; });
  }
  give_legal(power, *order);
  return true;
}

void Game::withdraw(Power power, Loc province) {
  erase_where(orders_, [&](const PowerOrder& given) {
    return given.power == power && given.order.kind != OrderKind::kWaive &&
           map().province_at(given.order.unit) == province;
  });
}

void Game::clear_orders(Power power) {
  erase_where(orders_, [&](const PowerOrder& given) { return given.power == power; });
  erase_where(refused_, [&](Unit unit) { return unit.power == power; });
}

void Game::process(PlayedPhase& played) {
  const Phase phase = position_.phase;
  if (phase.is_completed()) throw InputError("the game is over: there is no phase to process");
  played.position = position_;
  played.orders = orders_;
  played.results.clear();
  if (phase.is_movement()) {
    if (!last_movement_) last_movement_.emplace();
    last_movement_->position = position_;
    last_movement_->orders = orders_;
    played.results.reserve(position_.occupied.size());
    resolve_movement(map(), played.orders, position_, played.results);
  } else if (phase.is_retreat()) {
    resolve_retreats(map(), played.orders, position_, played.results);
  } else {
    resolve_adjustments(map(), played.orders, position_, played.results);
  }
  for (const Unit unit : refused_) {
    const auto is_for_unit = [&](const PowerOrder& given) { return given.order.unit == unit.spot; };
    if (std::none_of(orders_.begin(), orders_.end(), is_for_unit)) {
      add_result(played.results, unit.spot, kVoid);
    }
  }
  advance_phase(map(), position_);
  orders_.clear();
  refused_.clear();
  legal_.is_current = false;
}

}  // namespace diplo
