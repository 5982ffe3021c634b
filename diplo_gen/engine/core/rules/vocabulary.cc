#include "rules/vocabulary.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "rules/routes.h"

namespace diplo {
namespace {

using Block = std::vector<Order>;

struct DirectOrders {
  Block holds, disbands, builds, moves, retreats, hold_supports, move_supports, coast_supports;
};

struct ConvoyOrders {
  Block moves, supports, convoys;
};

std::vector<Spot> all_spots(const Map& map) {
  std::vector<Spot> spots;
  for (int spot = 0; spot < kMaxSpots; ++spot) {
    if (map.can_stand[spot]) spots.push_back(static_cast<Spot>(spot));
  }
  return spots;
}

DirectOrders list_direct_orders(const Map& map, const std::vector<Spot>& spots) {
  DirectOrders all;
  for (const Spot unit : spots) {
    all.holds.push_back(Order::hold(unit));
    all.disbands.push_back(Order::disband(unit));
    if (map.centers.has(map.province_at(unit))) all.builds.push_back(Order::build(unit));
    for (const Loc to : map.moves[unit]) {
      all.moves.push_back(Order::move(unit, to));
      all.retreats.push_back(Order::retreat(unit, to));
    }
    for (const Spot target : spots) {
      if (map.province_at(target) == map.province_at(unit)) continue;
      if (map.reach[unit].has(map.province_at(target))) {
        all.hold_supports.push_back(Order::support(unit, target));
      }
      for (const Loc to : map.reach[unit] & map.reach[target]) {
        all.move_supports.push_back(Order::support(unit, target, to));
        for (const Loc coast : map.coasts[to] & map.moves[target]) {
          all.coast_supports.push_back(Order::support(unit, target, coast));
        }
      }
    }
  }
  return all;
}

// By the number of fleets on the route, less one.
std::vector<ConvoyOrders> list_convoy_orders(const Map& map, const std::vector<Spot>& spots) {
  ByLoc<std::vector<Spot>> supporters;
  for (const Spot spot : spots) {
    for (const Loc to : map.reach[spot]) supporters[to].push_back(spot);
  }
  std::vector<ConvoyOrders> by_length(map.seas.size());
  for (const Loc from : map.shores) {
    const Spot army = army_at(from);
    for_each_route(map, from, map.seas, [&](LocSet route, LocSet ends) {
      ConvoyOrders& orders = by_length[route.size() - 1];
      for (const Loc to : ends) {
        orders.moves.push_back(Order::move_via(army, to));
        for (const Loc sea : route)
          orders.convoys.push_back(Order::convoy(fleet_at(sea), army, to));
        for (const Spot unit : supporters[to]) {
          const Loc province = map.province_at(unit);
          if (province == from || route.has(province)) continue;
          orders.supports.push_back(Order::support(unit, army, to));
        }
      }
    });
  }
  return by_length;
}

// By id, from WAIVE on. An order sits in the first block that has it. A block is sorted by
// location, then by text.
std::vector<Order> list_orders(const Map& map) {
  std::vector<Order> orders;
  std::unordered_set<uint32_t> listed;
  const auto add = [&](const Block& block) {
    std::map<std::pair<std::string_view, std::string>, Order> fresh;
    for (const Order order : block) {
      if (!listed.insert(order.bits()).second) continue;
      fresh[{map.loc_names[loc_of(order.unit)], order_text(map, order)}] = order;
    }
    for (const auto& [key, order] : fresh) orders.push_back(order);
  };

  const std::vector<Spot> spots = all_spots(map);
  const DirectOrders direct = list_direct_orders(map, spots);
  add({Order::waive()});
  for (const Block* block : {&direct.holds, &direct.disbands, &direct.builds, &direct.moves,
                             &direct.retreats, &direct.hold_supports, &direct.move_supports}) {
    add(*block);
  }
  for (const ConvoyOrders& convoyed : list_convoy_orders(map, spots)) {
    for (const Block* block : {&convoyed.moves, &convoyed.supports, &convoyed.convoys}) add(*block);
  }
  add(direct.coast_supports);
  if (orders.size() > PerfectHash::kMostEntries) throw InputError("the map has too many orders");
  return orders;
}

// Reads what order_text writes. That is quicker than a table of texts, which no cache would hold.
// A word that is no location becomes kNoLoc, which no order has in that place.
class ExactReader {
 public:
  ExactReader(const Map& map, std::string_view text) : map_(map), rest_(text) {}

  std::optional<Order> read() {
    const Spot unit = spot();
    std::optional<Order> order;
    if (skip(" S ")) {
      const Spot target = spot();
      order = skip(" - ") ? Order::support(unit, target, loc()) : Order::support(unit, target);
    } else if (skip(" - ")) {
      const Loc to = loc();
      order = skip(" VIA") ? Order::move_via(unit, to) : Order::move(unit, to);
    } else if (skip(" H")) {
      order = Order::hold(unit);
    } else if (skip(" C ")) {
      const Spot army = spot();
      if (skip(" - ")) order = Order::convoy(unit, army, loc());
    } else if (skip(" R ")) {
      order = Order::retreat(unit, loc());
    } else if (skip(" D")) {
      order = Order::disband(unit);
    } else if (skip(" B")) {
      order = Order::build(unit);
    }
    return rest_.empty() ? order : std::nullopt;
  }

 private:
  template <size_t kSize>
  bool skip(const char (&word)[kSize]) {
    if (rest_.size() < kSize - 1 || std::memcmp(rest_.data(), word, kSize - 1) != 0) return false;
    rest_.remove_prefix(kSize - 1);
    return true;
  }
  Loc loc() {
    const std::string_view name = rest_.substr(0, rest_.size() > 3 && rest_[3] == '/' ? 6 : 3);
    rest_.remove_prefix(name.size());
    return map_.find_loc(name);
  }
  Spot spot() {
    if (rest_.size() < 2 || ((rest_[0] != 'A') & (rest_[0] != 'F')) || rest_[1] != ' ')
      return kNoSpot;
    const bool is_fleet = rest_[0] == 'F';
    rest_.remove_prefix(2);
    return spot_of(loc(), is_fleet);
  }

  const Map& map_;
  std::string_view rest_;
};

}  // namespace

std::string order_text(const Map& map, Order order) {
  const std::string& unit = map.spot_names[order.unit];
  const std::string& target = map.spot_names[order.target];
  const std::string& to = map.loc_names[order.to];
  switch (order.kind) {
    case OrderKind::kHold: return unit + " H";
    case OrderKind::kMove: return unit + " - " + to;
    case OrderKind::kMoveVia: return unit + " - " + to + " VIA";
    case OrderKind::kSupportHold: return unit + " S " + target;
    case OrderKind::kSupportMove: return unit + " S " + target + " - " + to;
    case OrderKind::kConvoy: return unit + " C " + target + " - " + to;
    case OrderKind::kRetreat: return unit + " R " + to;
    case OrderKind::kDisband: return unit + " D";
    case OrderKind::kBuild: return unit + " B";
    case OrderKind::kWaive: break;
  }
  return "WAIVE";
}

OrderText::OrderText(std::string_view text)
    : length(static_cast<uint8_t>(std::min(text.size(), letters.size()))) {
  std::copy_n(text.begin(), length, letters.begin());
}

Vocabulary::Vocabulary(const Map& map) : map_(map) {
  for (const char* marker : {"<PAD>", "<GO>", "<EOS>", "<DRAW>"}) texts_.emplace_back(marker);
  for (const std::string& power : map.power_names) texts_.emplace_back("<" + power + ">");
  orders_.resize(kWaiveId, Order::waive());

  std::vector<PerfectHash::Entry> ids;
  for (const Order order : list_orders(map)) {
    const auto id = static_cast<OrderId>(size());
    orders_.push_back(order);
    ids.emplace_back(order.bits(), id);
    texts_.emplace_back(order_text(map, order));
  }
  ids_ = PerfectHash(ids);
}

std::optional<Order> Vocabulary::find(std::string_view text) const {
  if (text == "WAIVE") return Order::waive();
  const std::optional<Order> order = ExactReader(map_, text).read();
  return order && id(*order) != kPaddingId ? order : std::nullopt;
}

}  // namespace diplo
