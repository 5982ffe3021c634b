#include "record/features.h"

namespace diplo {
namespace {

// Columns come in groups with one bit set. The last column of a group means "none".
constexpr int kNoType = 2, kNoKind = 4;

namespace board {
constexpr int kType = 0, kOwner = 3, kBuildable = 11, kRemovable = 12;
constexpr int kDislodgedType = 13, kDislodgedOwner = 16, kTerrain = 24, kCenterOwner = 27;
constexpr int kInland = 0, kSea = 1, kShore = 2;
}  // namespace board

namespace prev {
constexpr int kType = 0, kIssuer = 3, kKind = 11;
constexpr int kSourceHolder = 16, kDestinationHolder = 24, kCenterOwner = 32;
}  // namespace prev

// Rows with just these columns set. Copying them whole is quicker than writing row by row.
template <int kColumns, int... kOnes>
void write_blank(const Map& map, uint8_t* out) {
  static constexpr auto kBlank = [] {
    std::array<uint8_t, kMaxLocs * kColumns> cells{};
    for (size_t row = 0; row < cells.size(); row += kColumns) ((cells[row + kOnes] = 1), ...);
    return cells;
  }();
  std::memcpy(out, kBlank.data(), map.nb_locs * kColumns);
}

struct Grid {
  uint8_t* cells;
  int columns;

  void set(Loc row, int column) { cells[row * columns + column] = 1; }
  void choose(Loc row, int group, int none, int choice) {
    cells[row * columns + group + none] = 0;
    set(row, group + choice);
  }
};

// A fleet on a named coast marks that coast and the province. Any other unit marks its row twice,
// which is quicker than to find out.
std::array<Loc, 2> rows_of_unit(const Map& map, Spot unit) {
  return {loc_of(unit), map.province_at(unit)};
}

LocSet rows_of_province(const Map& map, Loc province) {
  return LocSet::of(province) | map.coasts[province];
}

void mark_centers(const Map& map, const Position& position, int group, Grid grid) {
  for (const Loc center : map.centers) {
    grid.set(center, group + position.owners[center]);
  }
  for (const Loc coast : map.named_coasts) {
    const Loc province = map.province[coast];
    if (map.centers.has(province)) grid.set(coast, group + position.owners[province]);
  }
}

void mark_unit(const Map& map, Unit unit, int type_group, int owner_group, Grid grid) {
  for (const Loc row : rows_of_unit(map, unit.spot)) {
    grid.choose(row, type_group, kNoType, is_fleet(unit.spot));
    grid.choose(row, owner_group, kNobody, unit.power);
  }
}

// By OrderKind: hold, move, support or convoy.
constexpr uint8_t kKindColumns[] = {0, 1, 1, 2, 2, 3, kNoKind, kNoKind, kNoKind, kNoKind};

}  // namespace

void write_board_state(const Map& map, const Position& position, uint8_t* out) {
  using namespace board;
  Grid grid{out, kBoardColumns};
  write_blank<kBoardColumns, kType + kNoType, kOwner + kNobody, kDislodgedType + kNoType,
              kDislodgedOwner + kNobody, kTerrain + kShore>(map, out);
  for (const Loc sea : map.seas) grid.choose(sea, kTerrain, kShore, kSea);
  for (const Loc inland : map.provinces - map.seas - map.shores)
    grid.choose(inland, kTerrain, kShore, kInland);
  mark_centers(map, position, kCenterOwner, grid);
  const ByPower<Adjustment> adjustments = position.adjustments(map);
  for (const Loc province : position.occupied) {
    const Unit unit = position.units[province];
    mark_unit(map, unit, kType, kOwner, grid);
    if (adjustments[unit.power].count >= 0) continue;
    for (const Loc row : rows_of_unit(map, unit.spot)) grid.set(row, kRemovable);
  }
  for (const DislodgedUnit& entry : position.dislodged) {
    mark_unit(map, entry.unit, kDislodgedType, kDislodgedOwner, grid);
  }
  for (const Adjustment& adjustment : adjustments) {
    for (const Loc site : adjustment.sites) {
      for (const Loc row : rows_of_province(map, site)) grid.set(row, kBuildable);
    }
  }
}

void write_prev_orders_state(const Map& map, const PlayedPhase* phase, uint8_t* out) {
  using namespace prev;
  Grid grid{out, kPrevOrdersColumns};
  if (!phase || !phase->position.phase.is_movement()) {
    return write_blank<kPrevOrdersColumns>(map, out);
  }
  const Position& position = phase->position;
  write_blank<kPrevOrdersColumns, kType + kNoType, kIssuer + kNobody, kKind + kNoKind,
              kSourceHolder + kNobody, kDestinationHolder + kNobody>(map, out);
  mark_centers(map, position, kCenterOwner, grid);
  for (const PowerOrder& given : phase->orders) {
    const Order order = given.order;
    const int kind = kKindColumns[static_cast<int>(order.kind)];
    if (kind == kNoKind) continue;
    // DipNet takes the word VIA for the destination, and so finds nobody there.
    const Loc to = order.kind == OrderKind::kMoveVia ? kNoLoc : map.province[order.to];
    const Power source = position.holder(map.province_at(order.target));
    const Power destination = position.holder(to);
    mark_unit(map, {order.unit, given.power}, kType, kIssuer, grid);
    for (const Loc row : rows_of_unit(map, order.unit)) {
      grid.choose(row, kKind, kNoKind, kind);
      grid.choose(row, kSourceHolder, kNobody, source);
      grid.choose(row, kDestinationHolder, kNobody, destination);
    }
  }
}

void write_phase_features(Phase phase, int32_t* out) {
  out[0] = phase.season();
  out[1] = phase.is_retreat() + 2 * phase.is_winter();
  out[2] = phase.year - kFirstYear;
}

}  // namespace diplo
