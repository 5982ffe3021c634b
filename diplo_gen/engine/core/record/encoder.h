// Positions and phases as the bytes of game.proto.
#pragma once

#include "record/phase_record.h"
#include "record/wire.h"

namespace diplo {

// "Victory by: ..." for a completed game that has a winner, else empty.
std::string victory_note(const Map& map, const Position& position);

// Each method appends the fields of one message to `out`.
class Encoder {
 public:
  // A compact encoder leaves out what a reader can work out from the rest.
  Encoder(const Variant& variant, WireWriter& out, std::string_view game_id, bool is_compact)
      : map_(variant.map),
        vocabulary_(variant.vocabulary),
        out_(out),
        game_id_(game_id),
        is_compact_(is_compact) {}

  // A State. Influence follows from the moves, so a compact one has it only if it `is_first`.
  void write_state(const Position& position, bool is_first, std::string_view note = "");
  // A PhaseHistory.
  void write_phase(const PhaseRecord& record, bool is_first);
  // A PhaseHistory with only the state and the orders.
  void write_orders_given(const PlayedPhase& played);
  // The PhaseHistory that closes a message: the position reached, and its values.
  void write_last_phase(const Position& position, const Decisions& decisions,
                        std::string_view note);

 private:
  void write_units(const Position& position);
  void write_provinces(int field, const ByLoc<Power>& holders, LocSet provinces);
  void write_builds(const Position& position);
  void write_derived_state(const Position& position);
  void write_orders(const PhaseRecord& record);
  void write_results(const std::vector<UnitResult>& results);
  void write_policies(const Decisions& decisions);
  void write_searches(const Decisions& decisions);
  void write_values(const Decisions& decisions);
  void write_possible_orders(const Position& position);
  void write_order(Order order);
  void write_locs(int field, LocSet locs);

  const Map& map_;
  const Vocabulary& vocabulary_;
  WireWriter& out_;
  std::string_view game_id_;
  bool is_compact_;
  LegalOrders legal_;
};

}  // namespace diplo
