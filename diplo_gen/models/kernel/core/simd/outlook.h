// What would come of the forecast, roughly, in each power's view. See network/outlook.py.
#pragma once

#include "simd/forecast.h"

namespace diplo::kernel {
namespace {

struct alignas(Pack) Plane : ByLoc<float> {};
using Outlook = std::array<Plane, kOutlookPlanes>;

// The planes at one location, as a row of a product.
struct OutlookRow {
  DIPLO_INLINE float operator[](ptrdiff_t plane) const { return (*outlook)[plane][row]; }

  const Outlook* outlook;
  int row;
};

// The loops over provinces are plain, and the compiler takes many at a time.
class Outlooks {
 public:
  explicit Outlooks(const Geography& geography) : geography_(geography) {}

  // With no links, as outside movement phases, every plane is 0.
  void find(const Forecast& forecast, const Position& position) {
    if (forecast.links.empty()) {
      outlooks_ = {};
      return;
    }
    sides_ = {};
    add_up_moves(forecast);
    add_up_supports(forecast);
    find_strengths();
    oppose(&Side::present, kOpposed);
    oppose(&Side::backed, kOpposedByTwo);
    oppose(&Side::twice_backed, kOpposedByThree);
    find_success();
    for (int round = 0; round < kBounces; ++round) {
      return_bounced(forecast);
      oppose(&Side::present, kOpposed);
      find_success();
    }
    find_ends(position);
    find_the_rest(position);
  }

  const Outlook& operator[](int power) const { return outlooks_[power]; }

 private:
  enum Name {
    kOpposed,
    kOpposedByTwo,
    kOpposedByThree,
    kWithinMeans,
    kTheirSupport,
    kSuccess,
    kPresent,
    kBacked,
    kMyEnd,
    kTheirEnd,
    kDislodged,
    kCenterChange,
  };
  static constexpr int kBounces = 2;
  static constexpr float kSureness = 0.99f, kLeastChance = 0.02f;

  // What one power brings to each province.
  struct Side {
    Plane heading, backing, reach;
    Plane present, backed, twice_backed;  // the chances of a strength of at least 1, 2 and 3
    Plane backed_share, twice_backed_share, arriving, dislodged;
  };

  template <typename Visit>
  static DIPLO_INLINE void for_each_row(Visit visit) {
    for (int row = 0; row < kPack * kLocPacks; ++row) visit(row);
  }
  static DIPLO_INLINE float lesser(float left, float right) { return right < left ? right : left; }

  void add_up_moves(const Forecast& forecast) {
    facing_.assign(forecast.links.size(), 0);
    all_heading_ = supporting_ = {};
    for (int index = 0; index < forecast.nb_links(); ++index) {
      const Link link = forecast.links[index];
      const float chance = forecast.chances()[kUses * index];
      sides_[link.power].heading[link.aim] += chance;
      sides_[link.power].reach[link.aim] += 1;
      all_heading_[link.aim] += chance;
      // A unit that supports stays where it is.
      const float support = forecast.chances()[kUses * index + 1];
      sides_[link.power].heading[link.origin] += support;
      all_heading_[link.origin] += support;
      supporting_[link.origin] += support;
      const Span theirs = forecast.of_unit[link.aim];
      if (!theirs.size() || forecast.links[theirs.first].power == link.power) continue;
      for (int back = theirs.first; back < theirs.end; ++back) {
        if (forecast.links[back].aim == link.origin) facing_[back] = chance;
      }
    }
  }

  // An attack cuts a support, unless it comes from where the support goes.
  void add_up_supports(const Forecast& forecast) {
    for (int index = 0; index < forecast.nb_links(); ++index) {
      const Link link = forecast.links[index];
      Side& side = sides_[link.power];
      const float chance = forecast.chances()[kUses * index + 1];
      const float attacks = all_heading_[link.origin] - side.heading[link.origin];
      side.backing[link.aim] += chance * (1 - lesser(attacks - facing_[index], 1));
    }
  }

  void find_strengths() {
    for (Side& side : sides_) {
      for_each_row([&](int row) DIPLO_LAMBDA {
        const float heading = lesser(side.heading[row], 1);
        const float backed = lesser(side.backing[row], heading);
        const float twice_backed = lesser(side.backing[row] - backed, heading);
        side.heading[row] = side.present[row] = heading;
        side.backed[row] = backed;
        side.twice_backed[row] = twice_backed;
        side.backed_share[row] = backed / (heading + kLeastChance);
        side.twice_backed_share[row] = twice_backed / (heading + kLeastChance);
      });
    }
  }

  // For each power, the chance that any other has the strength.
  void oppose(Plane Side::* strength, Name opposition) {
    Plane by_none;
    by_none.fill(1);
    for (int power = 0; power < kPowers; ++power) {
      const Plane& chances = sides_[power].*strength;
      for_each_row([&](int row) DIPLO_LAMBDA {
        by_none[row] *= outlooks_[power][opposition][row] = 1 - kSureness * chances[row];
      });
    }
    for (Outlook& outlook : outlooks_) {
      Plane& plane = outlook[opposition];
      for_each_row([&](int row) DIPLO_LAMBDA { plane[row] = 1 - by_none[row] / plane[row]; });
    }
  }

  void find_success() {
    for (int power = 0; power < kPowers; ++power) {
      const Side& side = sides_[power];
      Outlook& outlook = outlooks_[power];
      for_each_row([&](int row) DIPLO_LAMBDA {
        const float backed = side.backed_share[row], twice = side.twice_backed_share[row];
        outlook[kSuccess][row] = 1 - (1 - backed) * outlook[kOpposed][row] -
                                 (backed - twice) * outlook[kOpposedByTwo][row] -
                                 twice * outlook[kOpposedByThree][row];
      });
    }
  }

  // A unit whose move fails is still in the way where it stands.
  void return_bounced(const Forecast& forecast) {
    for (Side& side : sides_) {
      side.present = side.heading;
      side.arriving = {};
    }
    for (int index = 0; index < forecast.nb_links(); ++index) {
      const Link link = forecast.links[index];
      if (link.is_stay()) continue;
      Side& side = sides_[link.power];
      const float head_on = facing_[index] * (1 - side.backed_share[link.aim]);
      const float chance = forecast.chances()[kUses * index];
      const float arrival = chance * outlooks_[link.power][kSuccess][link.aim] * (1 - head_on);
      side.arriving[link.aim] += arrival;
      side.present[link.origin] = lesser(side.present[link.origin] + (chance - arrival), 1);
    }
  }

  void find_ends(const Position& position) {
    all_ends_ = all_dislodged_ = {};
    for (int power = 0; power < kPowers; ++power) {
      Side& side = sides_[power];
      Outlook& outlook = outlooks_[power];
      const Plane units = owned(position.unit_owner, power);
      for_each_row([&](int row) DIPLO_LAMBDA {
        const float present = side.present[row], backed = side.backed[row];
        const float beaten = (present - backed) * outlook[kOpposedByTwo][row] +
                             (backed - side.twice_backed[row]) * outlook[kOpposedByThree][row];
        all_dislodged_[row] += side.dislodged[row] = units[row] * beaten;
        all_ends_[row] += outlook[kMyEnd][row] =
            units[row] * (present - beaten) + (1 - units[row]) * lesser(side.arriving[row], 1);
      });
    }
  }

  void find_the_rest(const Position& position) {
    Plane is_center;
    for_each_row([&](int row) DIPLO_LAMBDA { is_center[row] = geography_.is_center[row]; });
    for (int power = 0; power < kPowers; ++power) {
      const Side& side = sides_[power];
      Outlook& outlook = outlooks_[power];
      const Plane units = owned(position.unit_owner, power);
      const Plane centers = owned(position.center_owner, power);
      for_each_row([&](int row) DIPLO_LAMBDA {
        const float reach = side.reach[row], one = lesser(reach, 1), two = lesser(reach - one, 1);
        const float three = lesser(reach - one - two, 1);
        outlook[kWithinMeans][row] = one - (one - two) * outlook[kOpposed][row] -
                                     (two - three) * outlook[kOpposedByTwo][row] -
                                     three * outlook[kOpposedByThree][row];
        outlook[kTheirSupport][row] = (1 - units[row]) * supporting_[row];
        outlook[kPresent][row] = side.present[row];
        outlook[kBacked][row] = side.backed[row];
        const float mine = outlook[kMyEnd][row], theirs = all_ends_[row] - mine;
        outlook[kTheirEnd][row] = theirs;
        outlook[kDislodged][row] = all_dislodged_[row] - 2 * side.dislodged[row];
        outlook[kCenterChange][row] =
            mine * (is_center[row] - centers[row]) - theirs * centers[row];
      });
    }
  }

  static Plane owned(const ByLoc<PowerMask>& owners, int power) {
    Plane plane;
    for_each_row([&](int row) DIPLO_LAMBDA { plane[row] = owners[row] >> power & 1; });
    return plane;
  }

  const Geography& geography_;
  ByPower<Outlook> outlooks_{};
  ByPower<Side> sides_{};
  Plane all_heading_{}, supporting_{}, all_ends_{}, all_dislodged_{};
  std::vector<float> facing_;  // by link: the chance that a foreign unit comes the other way
};

// What the outlook says of one order: its first planes where the order aims, and where its unit is.
struct Prospects {
  DIPLO_INLINE Prospects(const Outlook& outlook, const Order& order, const Position& position) {
    const Intent intent = position.intent_of(order);
    first_gain = kProspects * intent.verb;
    DIPLO_UNROLL for (int index = 0; index < kProspects; ++index) {
      amounts[index] = index < kProspectsAtAim ? outlook[index][intent.aim]
                                               : outlook[index - kProspectsAtAim][order.origin];
    }
  }

  // What each channel of the order's hidden layer adds to its logit. The last pack is the bias.
  DIPLO_INLINE Floats gains(const Weights& weights, int pack) const {
    Floats sum = zeros();
    DIPLO_UNROLL for (int index = 0; index < kProspects; ++index) {
      sum += amounts[index] * load(weights.prospects[first_gain + index][pack]);
    }
    return sum;
  }

  int first_gain;
  float amounts[kProspects];
};

}  // namespace
}  // namespace diplo::kernel
