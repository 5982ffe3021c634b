// A position, the orders given so far, and the step from one phase to the next.
#pragma once

#include <memory>

#include "rules/legal_orders.h"
#include "rules/order_parser.h"
#include "rules/vocabulary.h"

namespace diplo {

// A map with the tables that are made from it. All the games on that map share one.
struct Variant {
  explicit Variant(const MapSpec& spec) : map(spec), vocabulary(map), parser(map) {}

  WrittenOrder parse(std::string_view text) const {
    const std::optional<Order> exact = vocabulary.find(text);
    return exact ? WrittenOrder{*exact} : parser.parse(text);
  }

  const Map map;
  const Vocabulary vocabulary;
  const OrderParser parser;
};

struct PlayedPhase {
  Position position;  // before the orders
  std::vector<PowerOrder> orders;
  std::vector<UnitResult> results;
};

class Game {
 public:
  explicit Game(std::shared_ptr<const Variant> variant);

  const Variant& variant() const { return *variant_; }
  const std::shared_ptr<const Variant>& shared_variant() const { return variant_; }
  const Map& map() const { return variant_->map; }
  const Position& position() const { return position_; }
  const std::vector<PowerOrder>& orders() const { return orders_; }
  const std::vector<Unit>& refused() const { return refused_; }
  // The latest movement phase, without its results; null if none is known.
  const PlayedPhase* last_movement() const { return last_movement_ ? &*last_movement_ : nullptr; }
  // Valid until the position changes.
  const LegalOrders& legal_orders() const;

  // Forgets the orders and the latest movement phase.
  void set_position(Position position);
  void set_last_movement(PlayedPhase phase) { last_movement_ = std::move(phase); }

  // The order as the legal list spells it, if the power may give it.
  std::optional<Order> interpret(Power power, const WrittenOrder& written) const;
  // Returns false, and drops the order, if it is not valid. It replaces one for the same unit.
  bool give(Power power, const WrittenOrder& written);
  // For an order from the legal list, and outside winter for a unit that has none yet.
  void give_legal(Power power, Order order) { orders_.push_back({order, power}); }
  // Takes back the power's builds or removals in a province.
  void withdraw(Power power, Loc province);
  // For a build or removal in a province that has one: it is not listed, and is labelled void.
  void give_repeated(Power power, Order order) { orders_.push_back({order, power, false}); }
  // Has a dropped retreat, build or removal labelled void.
  void note_refused(Unit unit) { refused_.push_back(unit); }
  void clear_orders(Power power);

  // Fills `played`, whose memory is reused. Throws InputError if the game is over.
  void process(PlayedPhase& played);

 private:
  // A copy of a game starts without it: listing again costs less than most copies would gain.
  struct LegalCache {
    LegalCache() {}
    LegalCache(const LegalCache&) {}
    LegalCache& operator=(const LegalCache&) {
      is_current = false;
      return *this;
    }
    LegalOrders orders;
    bool is_current = false;
  };

  std::shared_ptr<const Variant> variant_;
  Position position_;
  std::vector<PowerOrder> orders_;
  std::vector<Unit> refused_;
  std::optional<PlayedPhase> last_movement_;
  mutable LegalCache legal_;
};

}  // namespace diplo
