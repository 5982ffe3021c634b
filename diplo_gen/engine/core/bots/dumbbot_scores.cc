#include <algorithm>

#include "bots/dumbbot.h"

namespace diplo {
namespace {

using Lanes = DumbbotScores::Lanes;
constexpr int kLanes = kNumPowers + 1;

// For each lane, the largest of the other lanes.
Lanes largest_of_others(const Lanes& lanes) {
  float first = 0, second = 0;
  for (const float value : lanes.of) {
    second = std::max(second, std::min(first, value));
    first = std::max(first, value);
  }
  Lanes largest;
  for (int lane = 0; lane < kLanes; ++lane)
    largest.of[lane] = lanes.of[lane] == first ? second : first;
  return largest;
}

// One step of diffusion: a fifth of the province's own best score and all that can come in.
void spread(const Map& map, const ByLoc<Lanes>& near, ByLoc<Lanes>& next) {
  for (Loc loc = 0; loc < map.nb_locs; ++loc) {
    const Loc province = map.province[loc];
    Lanes sum = near[province];
    for (const Loc coast : map.coasts[province]) {
      for (int lane = 0; lane < kLanes; ++lane) {
        sum.of[lane] = std::max(sum.of[lane], near[coast].of[lane]);
      }
    }
    for (const Loc from : map.approaches[loc]) {
      for (int lane = 0; lane < kLanes; ++lane) sum.of[lane] += near[from].of[lane];
    }
    for (int lane = 0; lane < kLanes; ++lane) next[loc].of[lane] = sum.of[lane] * 0.2f;
  }
}

}  // namespace

DumbbotScores::DumbbotScores(const Map& map, const Position& position) {
  constexpr int kSpring = 0, kFall = 1, kWinter = 2;
  const int season = position.phase.season();
  const float attack_weight = season == kFall ? 600 : 700;
  const float defence_weight = 1000 - attack_weight;
  std::array<float, 10> weights = {100, 1000, 30, 10, 6, 5, 4, 3, 2, 1};
  if (season != kSpring) std::swap(weights[0], weights[1]);

  const ByPower<int> centers = position.center_counts(map);
  ByPower<float> size;
  for (Power power = 0; power < kNumPowers; ++power) {
    size[power] = static_cast<float>(centers[power] * (centers[power] + 4) + 16);
  }
  ByLoc<Lanes> strength{};
  for (const Loc from : position.occupied) {
    const Unit unit = position.units[from];
    for (const Loc to : map.reach[unit.spot]) ++strength[to].of[unit.power];
  }

  ByLoc<Lanes> buffers[2];
  for (const Loc province : map.provinces) {
    Lanes near{}, bonus{};
    competition[province] = largest_of_others(strength[province]);
    if (const Power owner = position.owners[province]; owner != kNobody) {
      float defence = 0;
      for (Power other = 0; other < kNumPowers; ++other) {
        near.of[other] = attack_weight * size[owner];
        const bool threatens = other != owner && strength[province].of[other] > 0;
        defence = std::max(defence, threatens ? size[other] : 0);
      }
      near.of[owner] = defence_weight * defence;
      if (season == kWinter) bonus.of[owner] = 1000 * defence;
    }
    for (int lane = 0; lane < kLanes && season != kWinter; ++lane) {
      bonus.of[lane] = 1000 * (strength[province].of[lane] - competition[province].of[lane]);
    }
    for (const Loc loc : map.coasts[province] | LocSet::of(province)) {
      buffers[0][loc] = near;
      value[loc] = bonus;
    }
  }

  for (size_t step = 0; step < weights.size(); ++step) {
    const ByLoc<Lanes>& near = buffers[step % 2];
    for (Loc loc = 0; loc < map.nb_locs; ++loc) {
      for (int lane = 0; lane < kLanes; ++lane)
        value[loc].of[lane] += weights[step] * near[loc].of[lane];
    }
    if (step + 1 < weights.size()) spread(map, near, buffers[(step + 1) % 2]);
  }
}

}  // namespace diplo
