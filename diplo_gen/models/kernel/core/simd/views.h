// The board as each living power sees it: the network's inputs. See network/views.py.
#pragma once

#include "simd/floats.h"

namespace diplo::kernel {
namespace {

struct View {
  ByLoc<uint8_t> standing, setting;       // each row's bits, which look up its plain planes
  Pack spread[kSpreadPlanes][kLocPacks];  // the other planes
  ByLoc<float> possessions;               // a sixteenth for each own unit and centre
  Pack scalars;
};

class Views {
 public:
  explicit Views(const Geography& geography) : geography_(geography) {}

  void make(const Position& position) {
    for (int power = 0; power < kPowers; ++power) find_reach(position, power);
    for (int power = 0; power < kPowers; ++power) {
      if (!position.is_alive(power)) continue;
      find_bits(position, power);
      find_rivals_reach(power);
      find_closeness(position, power);
      find_scalars(position, power);
    }
  }

  const View& operator[](int power) const { return views_[power]; }

 private:
  enum Spread { kMyReach, kTheirReach, kRivalsBestReach, kByLand, kBySea, kToMine, kToTheirs };
  static constexpr float kUsualYears = 35;

  void find_reach(const Position& position, int power) {
    Floats steps[kLocPacks] = {};
    for (const int row : owned(position.units, position.unit_owner, power, true)) {
      add_row(position.is_fleet[row] ? geography_.fleet_steps : geography_.army_steps, row, steps);
    }
    for (int pack = 0; pack < kLocPacks; ++pack) {
      store(views_[power].spread[kMyReach][pack], 0.5f * steps[pack]);
    }
  }

  void find_bits(const Position& position, int power) {
    View& view = views_[power];
    const auto me = static_cast<PowerMask>(1 << power);
    // As bytes, so that the compiler takes many rows at a time.
    const auto bit = [](bool is_set, int place) { return static_cast<uint8_t>(is_set << place); };
    ByLoc<uint8_t> standing, setting;
    for (size_t row = 0; row < standing.size(); ++row) {
      standing[row] = bit(position.unit_owner[row] & me, kMyUnit) |
                      bit(position.center_owner[row] & me, kMyCenter) |
                      bit(position.is_army[row], kIsArmy) | bit(position.is_fleet[row], kIsFleet) |
                      bit(geography_.is_center[row], kIsCenter) |
                      bit(position.is_neutral[row], kIsNeutral);
      setting[row] =
          bit(position.dislodged_owner[row] & me, kMyDislodged) |
          bit(geography_.homes[row] & me, kMyHome) | bit(position.issuer[row] & me, kMyOrder) |
          bit(position.destination_holder[row] & me, kAimedAtMine) |
          bit(position.has_moved[row], kHasMoved) |
          bit(position.has_supported[row], kHasSupported) | bit(position.is_sea[row], kIsSea);
    }
    view.standing = standing;
    view.setting = setting;
    for (size_t row = 0; row < standing.size(); ++row) {
      const int count = (standing[row] >> kMyUnit & 1) + (standing[row] >> kMyCenter & 1);
      view.possessions[row] = static_cast<float>(count) / 16;
    }
  }

  void find_rivals_reach(int power) {
    for (int pack = 0; pack < kLocPacks; ++pack) {
      Floats total = zeros(), most = zeros();
      for (int rival = 0; rival < kPowers; ++rival) {
        if (rival == power) continue;
        const Floats reach = load(views_[rival].spread[kMyReach][pack]);
        total += reach;
        most = larger(most, reach);
      }
      store(views_[power].spread[kTheirReach][pack], total);
      store(views_[power].spread[kRivalsBestReach][pack], most);
    }
  }

  void find_closeness(const Position& position, int power) {
    auto& spread = views_[power].spread;
    const Rows wanted = owned(position.centers, position.center_owner, power, false);
    const Rows mine = owned(position.units, position.unit_owner, power, true);
    const Rows theirs = owned(position.units, position.unit_owner, power, false);
    closeness(geography_.army_nearness, wanted, spread[kByLand]);
    closeness(geography_.fleet_nearness, wanted, spread[kBySea]);
    closeness(geography_.nearness, mine, spread[kToMine]);
    closeness(geography_.nearness, theirs, spread[kToTheirs]);
  }

  void find_scalars(const Position& position, int power) {
    int most_centers = 0;
    for (int rival = 0; rival < kPowers; ++rival) {
      if (rival != power) most_centers = std::max(most_centers, position.nb_centers[rival]);
    }
    const float lateness = std::min(static_cast<float>(position.year) / kUsualYears, 1.f);
    Pack& scalars = views_[power].scalars = {};
    scalars.at[position.season] = scalars.at[3 + position.phase_type] = 1;
    scalars.at[6] = (lateness * lateness) * (lateness * lateness);
    scalars.at[7] = static_cast<float>(position.nb_centers[power]) / 9;
    scalars.at[8] = static_cast<float>(position.nb_units[power]) / 9;
    scalars.at[9] = static_cast<float>(most_centers) / 9;
    scalars.at[10] = static_cast<float>(position.builds_due[power]) / 3;
  }

  // Those of `rows` that are the power's, or else those that are not.
  static Rows owned(const Rows& rows, const ByLoc<PowerMask>& owners, int power, bool is_its) {
    Rows chosen;
    for (const int row : rows) chosen.add_if((owners[row] >> power & 1) == is_its, row);
    return chosen;
  }

  static DIPLO_INLINE void add_row(const Matrix& matrix, int row, Floats (&sums)[kLocPacks]) {
    const Pack* packs = matrix[row];
    DIPLO_UNROLL for (int pack = 0; pack < kLocPacks; ++pack) sums[pack] += load(packs[pack]);
  }

  static void closeness(const Matrix& nearness, const Rows& sources, Pack* plane) {
    Floats sums[kLocPacks];
    DIPLO_UNROLL for (int pack = 0; pack < kLocPacks; ++pack) sums[pack] = zeros();
    for (const int row : sources) add_row(nearness, row, sums);
    DIPLO_UNROLL for (int pack = 0; pack < kLocPacks; ++pack) store(plane[pack], sums[pack]);
    Lanes* lanes = lanes_of(plane);
    for (int part = 0; part * kLanes < kLocs; ++part) {
      lanes[part] = 0.5f * log_of(lanes[part] + 0.01f);
    }
  }

  const Geography& geography_;
  ByPower<View> views_{};
};

}  // namespace
}  // namespace diplo::kernel
