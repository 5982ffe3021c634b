// The field numbers of game.proto that the core writes or reads.
#pragma once

namespace diplo::field {

constexpr int kListValue = 1;

namespace game {
constexpr int kId = 1, kMap = 2, kPhases = 4, kDoneReason = 6, kRewards = 8, kStartPhaseIx = 9,
              kKwargs = 10;
constexpr int kIsPartial = 12, kReturns = 13, kFirstPhaseIx = 34, kLearnerPowers = 39,
              kPreviousMovement = 42;
constexpr int kSeed = 32, kGameNumber = 33, kMeaning = 44, kModels = 45, kCutShort = 46;
constexpr int kMemories = 47, kReanalysis = 50;
}  // namespace game

namespace model_span {
constexpr int kPowers = 1, kFirstPhaseIx = 2, kHasForeignValues = 8;
}  // namespace model_span

namespace reanalysis {
constexpr int kSearchers = 4;
}  // namespace reanalysis

namespace kwargs {
constexpr int kTemperature = 3;
}  // namespace kwargs

namespace phase {
constexpr int kName = 1, kState = 2, kOrders = 3, kResults = 4, kPolicy = 6, kPossibleOrders = 7;
constexpr int kPrevOrdersState = 8, kStateValue = 9, kModelVersions = 32, kSampledOrders = 33;
constexpr int kSearch = 34;
}  // namespace phase

namespace policy {
constexpr int kLocs = 1, kTokens = 2, kLogProbs = 3, kDrawAction = 4, kDrawProb = 5;
constexpr int kIsFirstChoice = 32;
}  // namespace policy

namespace search {
constexpr int kOrderSets = 1, kValue = 2;
}  // namespace search

namespace order_set {
constexpr int kTokens = 1, kProbability = 2;
}  // namespace order_set

namespace state {
constexpr int kGameId = 1, kName = 2, kMap = 3, kRules = 4, kUnits = 5, kCenters = 6, kHomes = 7;
constexpr int kInfluence = 8, kCivilDisorder = 9, kBuilds = 10, kNote = 11, kBoardState = 12;
constexpr int kHash = 13, kRetreats = 32;
}  // namespace state

namespace builds {
constexpr int kCount = 1, kHomes = 2;
}  // namespace builds

}  // namespace diplo::field
