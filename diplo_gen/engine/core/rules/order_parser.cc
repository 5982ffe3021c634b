#include "rules/order_parser.h"

#include <algorithm>
#include <optional>

#include "rules/routes.h"

namespace diplo {
namespace {

using Words = std::vector<std::string>;
using Choices = std::initializer_list<std::string_view>;

// Every kind of dash and arrow becomes the word "-"; other punctuation only separates words.
Words split_words(std::string_view text) {
  constexpr std::string_view kSeparators = " \t\r\n.,;:()/*";
  constexpr std::string_view kNoBreakSpace = "\u00a0";
  const std::string upper = tidy_name(text);
  Words words;
  bool in_word = false;
  for (std::string_view rest = upper; !rest.empty();) {
    const auto skip = [&](Choices prefixes) {
      return std::any_of(prefixes.begin(), prefixes.end(), [&](std::string_view prefix) {
        if (rest.substr(0, prefix.size()) != prefix) return false;
        rest.remove_prefix(prefix.size());
        return true;
      });
    };
    if (skip({"-", ">", "=", "\u2013", "\u2014", "\u2192", "\u2212"})) {
      if (words.empty() || words.back() != "-") words.emplace_back("-");
      in_word = false;
    } else if (skip({kNoBreakSpace})) {
      in_word = false;
    } else {
      const bool is_letter = kSeparators.find(rest[0]) == std::string_view::npos;
      if (is_letter && !in_word) words.emplace_back();
      if (is_letter) words.back() += rest[0];
      in_word = is_letter;
      rest.remove_prefix(1);
    }
  }
  return words;
}

std::string join_words(const Words& words) {
  std::string joined;
  for (const std::string& word : words) joined += (joined.empty() ? "" : " ") + word;
  return joined;
}

// The grammar, over the words of one order.
class Reader {
 public:
  Reader(const Map& map, const std::map<std::string, LocSet>& places, std::string_view text)
      : map_(map), places_(places), text_(text), words_(split_words(text)) {
    for (const char* filler : {"THE", "AN", "IS", "WILL"})
      words_.erase(std::remove(words_.begin(), words_.end(), filler), words_.end());
  }

  WrittenOrder read() {
    skip_nationality();
    const Order order = read_order();
    if (next_ < words_.size()) fail("the end of the order");
    return {order, has_unit_type_, has_target_type_};
  }

 private:
  Order read_order() {
    if (take({"WAIVE", "WAIVES", "WAIVED"})) {
      take_build();
      return Order::waive();
    }
    if (take_build()) return Order::build(read_unit(has_unit_type_));
    if (take_disband()) return Order::disband(read_unit(has_unit_type_));

    if (take_hold()) return Order::hold(read_unit(has_unit_type_));
    if (!take_retreat()) take_move_verb();  // The board tells which of the two it is.

    const Spot unit = read_unit(has_unit_type_);
    if (take_hold()) return Order::hold(unit);
    if (take_build()) return Order::build(unit);
    if (take_disband()) return Order::disband(unit);
    if (take_retreat()) {
      take_move();
      return Order::retreat(unit, read_place());
    }
    if (take({"S", "SUP", "SUPPORT", "SUPPORTS", "SUPPORTING"})) {
      const Spot target = read_unit(has_target_type_);
      if (!take_move() || take_hold()) {
        take_hold();
        return Order::support(unit, target);
      }
      return Order::support(unit, target, read_move(target).to);
    }
    if (take({"C", "CONVOY", "CONVOYS", "CONVOYING"})) {
      const Spot army = read_unit(has_target_type_);
      take_move();
      return Order::convoy(unit, army, read_move(army).to);
    }
    if (!take_move() && !place_ahead()) fail("what the unit does");
    return take_hold() ? Order::hold(unit) : read_move(unit);
  }

  Order read_move(Spot unit) {
    Order order = Order::move(unit, read_place());
    while (take({"-"})) order = Order::move_via(unit, read_place());
    if (take({"VIA", "BY"})) {
      order.kind = OrderKind::kMoveVia;
      if (take({"C", "CONVOY"})) return order;
      while (place_ahead()) {
        read_place();
        take({"-"});
      }
    }
    return order;
  }

  Spot read_unit(bool& has_type) {
    skip_nationality();
    const bool fleet = take({"F", "FLEET"});
    has_type = fleet || take({"A", "ARMY"});
    take({"IN", "AT", "ON", "FROM"});
    return spot_of(read_place(), fleet);
  }

  // The longest name that the next words spell: the provinces that have it, and the number of its
  // words.
  std::optional<std::pair<LocSet, size_t>> place_ahead() const {
    std::optional<std::pair<LocSet, size_t>> longest;
    std::string name;
    for (size_t end = next_; end < words_.size(); ++end) {
      name += (name.empty() ? "" : " ") + words_[end];
      const auto found = places_.lower_bound(name);
      if (found == places_.end() || found->first.compare(0, name.size(), name) != 0) break;
      if (found->first == name) longest = {found->second, end + 1 - next_};
    }
    return longest;
  }

  Loc read_place() {
    const auto ahead = place_ahead();
    if (!ahead) fail("a province");
    if (ahead->first.size() > 1) {
      throw InputError(quoted(text_) +
                       " is not an order: " + map_.ambiguity(words_[next_], ahead->first));
    }
    next_ += ahead->second;
    const Loc province = ahead->first.first();
    std::string coast;
    if (next_ + 1 < words_.size() && words_[next_ + 1] == "COAST" &&
        take({"NORTH", "SOUTH", "EAST", "WEST"})) {
      coast = {words_[next_++ - 1][0], 'C'};
    } else if (take({"NC", "SC", "EC", "WC"})) {
      coast = words_[next_ - 1];
    } else {
      return province;
    }
    const std::string name = map_.loc_names[province] + "/" + coast;
    for (const Loc loc : map_.coasts[province]) {
      if (map_.loc_names[loc] == name) return loc;
    }
    throw InputError(quoted(text_) + " is not an order: there is no coast " + name);
  }

  void skip_nationality() {
    if (place_ahead()) return;
    take({"AUSTRIA", "AUSTRIAN", "ENGLAND", "ENGLISH", "FRANCE", "FRENCH", "GERMANY", "GERMAN",
          "ITALY", "ITALIAN", "RUSSIA", "RUSSIAN", "TURKEY", "TURKISH"});
  }

  bool take(Choices choices) {
    if (next_ == words_.size()) return false;
    const bool found = std::find(choices.begin(), choices.end(), words_[next_]) != choices.end();
    next_ += found;
    return found;
  }
  bool take_hold() { return take({"H", "HOLD", "HOLDS", "HOLDING", "STAND", "STANDS"}); }
  bool take_build() { return take({"B", "BUILD", "BUILDS", "BUILDING"}); }
  bool take_disband() {
    return take({"D", "DISBAND", "DISBANDS", "DISBANDING", "REMOVE", "REMOVES", "REMOVING",
                 "DESTROY", "DESTROYS", "DESTROYING"});
  }
  bool take_retreat() { return take({"R", "RETREAT", "RETREATS", "RETREATING"}); }
  bool take_move_verb() {
    return take({"M", "MOVE", "MOVES", "MOVING", "ATTACK", "ATTACKS", "ATTACKING"});
  }
  bool take_move() {
    const bool has_verb = take_move_verb();
    return take({"-", "TO"}) || has_verb;
  }

  [[noreturn]] void fail(const std::string& expected) const {
    const std::string found = next_ < words_.size() ? quoted(words_[next_]) : "nothing";
    throw InputError(quoted(text_) + " is not an order: expected " + expected + ", found " + found);
  }

  const Map& map_;
  const std::map<std::string, LocSet>& places_;
  std::string_view text_;
  Words words_;
  size_t next_ = 0;
  bool has_unit_type_ = true, has_target_type_ = true;
};

// The unit that is really there, unless the text gives it another type.
Spot identify(Spot written, bool has_type, Spot present) {
  const bool fits = present != kNoSpot && (!has_type || is_fleet(present) == is_fleet(written));
  return fits ? present : written;
}

Loc complete_destination(const Map& map, Spot unit, Loc to) {
  if (!is_fleet(unit)) return map.province[to];
  const LocSet coasts = map.coasts[to] & map.moves[unit];
  return coasts.size() == 1 ? coasts.first() : to;
}

Order complete_build(const Map& map, const WrittenOrder& written) {
  const Loc loc = loc_of(written.order.unit);
  const Loc province = map.province[loc];
  if (written.has_unit_type) {
    return Order::build(is_fleet(written.order.unit) ? fleet_at(loc) : army_at(province));
  }
  if (loc != province) return Order::build(fleet_at(loc));
  // On a shore either type could be meant.
  return Order::build(map.shores.has(loc) ? kNoSpot : army_at(loc));
}

Order complete_move(const Map& map, const Position& position, Order order) {
  if (position.phase.is_retreat() && order.kind == OrderKind::kMove) {
    return Order::retreat(order.unit, order.to);
  }
  if (is_fleet(order.unit)) return order;
  if (!map.moves[order.unit].has(order.to)) return Order::move_via(order.unit, order.to);
  const LocSet fleets = position.occupied & map.seas;
  return has_route(map, loc_of(order.unit), order.to, fleets) ? order
                                                              : Order::move(order.unit, order.to);
}

}  // namespace

OrderParser::OrderParser(const Map& map) : map_(map) {
  for (const Loc province : map.provinces) places_[map.loc_names[province]].add(province);
  for (const auto& [alias, loc] : map.aliases) places_[join_words(split_words(alias))].add(loc);
}

WrittenOrder OrderParser::parse(std::string_view text) const {
  if (text.size() > kLongestOrder) {
    throw InputError(quoted(text) + " is not an order: it is longer than " +
                     std::to_string(kLongestOrder) + " bytes");
  }
  return Reader(map_, places_, text).read();
}

Order complete_order(const Map& map, const Position& position, const WrittenOrder& written) {
  Order order = written.order;
  if (order.kind == OrderKind::kWaive) return order;
  if (order.kind == OrderKind::kBuild) return complete_build(map, written);

  const Loc province = map.province_at(order.unit);
  const DislodgedUnit* dislodged = position.dislodged_from(map, province);
  const Spot present = dislodged ? dislodged->unit.spot : position.units[province].spot;
  order.unit = identify(order.unit, written.has_unit_type, present);
  if (order.target != kNoSpot) {
    const Spot target = position.units[map.province_at(order.target)].spot;
    order.target = identify(order.target, written.has_target_type, target);
    if (!is_fleet(order.target)) order.to = map.province[order.to];
  } else {
    order.to = complete_destination(map, order.unit, order.to);
  }
  return order.is_move() ? complete_move(map, position, order) : order;
}

}  // namespace diplo
