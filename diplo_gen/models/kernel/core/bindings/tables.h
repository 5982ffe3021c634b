// The map's tables, from the arrays of geography.py.
#pragma once

#include "bindings/arrays.h"
#include "geography.h"

namespace diplo::kernel {

inline void read_neighbours(NamedArrays& tables, Geography& geography) {
  const float* mean = tables.take<float>("neighbour_mean", {kLocs, kLocs});
  for (int row = 0; row < kLocs; ++row) {
    for (int other = 0; other < kLocs; ++other) {
      const float share = mean[row * kLocs + other];
      if ((share > 0) != (mean[other * kLocs + row] > 0)) {
        tables.refuse("neighbour_mean", "has a border that goes one way");
      }
      if (share <= 0) continue;
      geography.neighbours[row].push_back(static_cast<uint8_t>(other));
      geography.neighbour_share[row] = share;
    }
  }
}

inline void find_reach(Geography& geography) {
  for (int origin = 0; origin < kLocs; ++origin) {
    auto &army = geography.reach[0][origin], &fleet = geography.reach[1][origin];
    for (uint8_t aim = 0; aim < kLocs; ++aim) {
      if (!geography.is_province[aim]) continue;
      if (aim == origin || geography.army_steps.floats(origin)[aim] > 0) army.push_back(aim);
      if (aim == origin || geography.fleet_steps.floats(origin)[aim] > 0) fleet.push_back(aim);
    }
    geography.most_links += static_cast<int>(std::max(army.size(), fleet.size()));
  }
}

inline void read_order_facts(NamedArrays& tables, Geography& geography) {
  constexpr int kMostIds = INT16_MAX;
  tables.take<int32_t>("kind", {kAnySize});
  const int nb_orders = tables.size(0, kMostIds);
  geography.orders.resize(nb_orders);
  const auto read = [&](const char* name, auto field, int limit) {
    const int32_t* column = tables.take<int32_t>(name, {nb_orders});
    for (Order& order : geography.orders) {
      if (*column < 0 || *column >= limit) tables.refuse(name, "is out of range");
      order.*field = *column++;
    }
  };
  read("kind", &Order::kind, kOrderKinds);
  read("unit", &Order::unit, kLocs);
  read("target", &Order::target, kLocs);
  read("destination", &Order::destination, kLocs);
  read("origin", &Order::origin, kLocs);
  read("end", &Order::end, kLocs);
  read("aim", &Order::aim, kLocs);
  read("helped", &Order::helped, kLocs);
  read("own_action", &Order::own_action, kLocs * kLocs);
  read("action", &Order::action, kLocs * kLocs);
  read("is_help", &Order::is_help, 2);
  read("has_unit", &Order::has_unit, 2);
  for (const Order& order : geography.orders) {
    geography.nb_actions = std::max({geography.nb_actions, order.own_action + 1, order.action + 1});
  }
}

inline Geography read_geography(py::handle mapping) {
  NamedArrays tables(mapping, "table");
  Geography geography;
  const float* is_province = tables.take<float>("is_province", {kLocs});
  const float* is_center = tables.take<float>("is_center", {kLocs});
  const float* homes = tables.take<float>("homes", {kPowers, kLocs});
  for (int row = 0; row < kLocs; ++row) {
    geography.is_province[row] = is_province[row] > 0;
    geography.is_center[row] = is_center[row] > 0;
    for (int power = 0; power < kPowers; ++power) {
      geography.homes[row] |= (homes[power * kLocs + row] > 0) << power;
    }
  }
  const auto square = [&](const char* name) {
    const float* cells = tables.take<float>(name, {kLocs, kLocs});
    Matrix matrix(kLocs, kLocPacks);
    for (int row = 0; row < kLocs; ++row)
      std::copy_n(cells + row * kLocs, kLocs, matrix.floats(row));
    return matrix;
  };
  geography.army_steps = square("army_steps");
  geography.fleet_steps = square("fleet_steps");
  geography.army_nearness = square("army_nearness");
  geography.fleet_nearness = square("fleet_nearness");
  geography.nearness = square("nearness");
  find_reach(geography);
  read_neighbours(tables, geography);
  read_order_facts(tables, geography);
  return geography;
}

}  // namespace diplo::kernel
