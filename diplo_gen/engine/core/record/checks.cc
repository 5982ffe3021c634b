#include "record/checks.h"

#include <algorithm>
#include <tuple>

#include "record/wire.h"

namespace diplo {
namespace {

bool have_same_units(const Position& a, const Position& b) {
  if (a.occupied != b.occupied) return false;
  for (const Loc province : a.occupied) {
    const Unit one = a.units[province], other = b.units[province];
    if (one.spot != other.spot || one.power != other.power) return false;
  }
  return true;
}

bool is_before(Phase a, Phase b) {
  if (a.is_completed() || b.is_completed()) return !a.is_completed();
  return std::tie(a.year, a.stage) < std::tie(b.year, b.stage);
}

// Other engines record phases in which nobody has anything to order, which ours skips. They also
// end a game by a draw, wherever it stands.
void check_step(const Position& before, const Position& reached, const Position& written) {
  if (!have_same_units(reached, written)) {
    throw InputError("the units are not where the orders of the phase before put them");
  }
  const bool has_ended = written.phase.is_completed();
  const bool is_skipped = is_before(written.phase, reached.phase);
  if (!is_before(before.phase, written.phase) ||
      (!has_ended && is_before(reached.phase, written.phase))) {
    throw InputError(written.phase.name() + " cannot follow " + before.phase.name());
  }
  const bool may_be_uncounted = has_ended || (is_skipped && written.phase.is_retreat());
  if (written.owners != reached.owners && !(may_be_uncounted && written.owners == before.owners)) {
    throw InputError("the centres are not those that the phase before leaves");
  }
}

constexpr size_t kBytesAField = 128;  // a message, a map's entry or a string's view
constexpr size_t kBytesAByte = 8;     // of a packed list, in an array that doubles as it grows
constexpr int kDeepestMessage = 6;

bool take_varint(std::string_view& bytes, uint64_t& value) {
  value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    value |= static_cast<uint64_t>(byte & 0x7f) << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

// Any bytes may be a message as far as they parse, or else a list or a text. The dearer one counts.
size_t bound_of(std::string_view bytes, size_t limit, int depth) {
  const size_t as_list = kBytesAByte * bytes.size();
  size_t as_message = 0;
  uint64_t tag, size;
  while (depth < kDeepestMessage && as_message < limit && take_varint(bytes, tag) && tag >> 3) {
    const int type = tag & 7;
    size = type == kFixed64 ? 8 : type == kFixed32 ? 4 : 0;
    if ((type == kVarint || type == kDelimited) && !take_varint(bytes, size)) break;
    if (type == kVarint) size = 0;
    if (size > bytes.size()) break;
    as_message += type == kDelimited
                      ? kBytesAField + bound_of(bytes.substr(0, size), limit, depth + 1)
                      : 2 * kBytesAByte;
    bytes.remove_prefix(size);
  }
  return std::max(as_list, as_message);
}

}  // namespace

size_t parsed_size_bound(std::string_view message, size_t limit) {
  return bound_of(message, limit, 0);
}

void check_game(const std::shared_ptr<const Variant>& variant, std::string_view saved_game,
                bool follows_rules) {
  const DecodedGame decoded(variant->map, saved_game);
  Game game(variant);
  PlayedPhase played;
  Position before;
  if (!decoded.previous_movement.empty())
    DecodedPhase(*variant, decoded.previous_movement).as_written();
  for (size_t index = 0; index < decoded.phases.size(); ++index) {
    try {
      const DecodedPhase phase(*variant, decoded.phases[index]);
      const Position written = phase.state.as_written();
      if (follows_rules && index > 0) check_step(before, game.position(), written);
      before = written;
      if (index + 1 == decoded.phases.size()) break;
      game.set_position(phase.playable_position());
      if (!follows_rules) continue;
      for (const auto& [power, order] : phase.orders) game.give(power, order);
      game.process(played);
    } catch (const InputError& error) {
      throw InputError("phase " + std::to_string(index) + ": " + error.what());
    }
  }
}

}  // namespace diplo
