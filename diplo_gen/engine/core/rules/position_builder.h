// The one way in for a position from outside. Every method throws InputError, naming the cause,
// for what cannot be on a board.
#pragma once

#include "rules/position.h"

namespace diplo {

class PositionBuilder {
 public:
  explicit PositionBuilder(const Map& map) : map_(map) {}

  void set_phase(std::string_view name);
  // A dislodged unit starts with "*".
  void add_unit(Power power, std::string_view unit);
  void add_center(Power power, std::string_view center);
  void add_influence(Power power, std::string_view province);
  // `power` may be empty if the unit has been added. Otherwise it is added as dislodged.
  void add_retreats(std::string_view power, std::string_view unit,
                    const std::vector<std::string_view>& options);

  // A position to play from: every dislodged unit needs its options. Those that other engines
  // offer wrongly (occupied provinces) are left out, and a unit with none is removed.
  Position playable() const;
  // A position to look at: dislodged units stay, with or without their options.
  Position as_written() const;
  // Its units and centres, whether or not they make a position.
  const Position& unchecked() const { return position_; }
  bool lacks_retreat_options() const { return !position_.dislodged.empty() && !has_options_; }

 private:
  DislodgedUnit& add_dislodged(Power power, Spot spot);

  const Map& map_;
  Position position_;
  bool has_phase_ = false;
  LocSet has_options_{};
  std::vector<std::pair<Loc, Power>> influence_;
};

}  // namespace diplo
