// Just enough of the protobuf wire format to write and read saved games. Little-endian hosts only.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "rules/basics.h"

namespace diplo {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

class WireWriter {
 public:
  std::string_view written() const { return {buffer_.data(), size_}; }
  void clear() { size_ = 0; }

  void varint(uint64_t value) { size_ = put_varint(room(kLongestVarint), value) - buffer_.data(); }
  void raw_float(float value) { std::memcpy(raw(sizeof value), &value, sizeof value); }
  // The next `count` bytes, for the caller to fill.
  uint8_t* raw(size_t count) {
    char* start = room(count);
    size_ += count;
    return reinterpret_cast<uint8_t*>(start);
  }

  void number(int field, int64_t value) {
    varint(field << 3 | kVarint);
    varint(static_cast<uint64_t>(value));
  }
  void real(int field, float value) {
    varint(field << 3 | kFixed32);
    raw_float(value);
  }
  void text(int field, std::string_view value) {
    char* out = put_varint(room(2 * kLongestVarint + value.size()), field << 3 | kDelimited);
    out = put_varint(out, value.size());
    copy_text(value.data(), value.size(), out);
    size_ = out + value.size() - buffer_.data();
  }

  // The texts that `for_each` hands to its argument, at most `most`, as a repeated field below 16.
  // A Text starts with its `length` letters. Copying all of it is quicker than copying just those.
  template <typename Text, typename ForEach>
  void padded_texts(int field, size_t most, ForEach for_each) {
    static_assert(sizeof(Text) < 0x80);
    char* out = room(most * (2 + sizeof(Text)));
    for_each([&](const Text& text) {
      const uint8_t length = text.length;
      out[0] = static_cast<char>(field << 3 | kDelimited);
      out[1] = static_cast<char>(length);
      std::memcpy(out + 2, &text, sizeof text);
      out += 2 + length;
    });
    size_ = out - buffer_.data();
  }

  // A message or a packed list, whose content `fill` writes.
  template <typename Fill>
  void nested(int field, Fill fill) {
    varint(field << 3 | kDelimited);
    raw(1);
    const size_t start = size_;
    fill();
    const size_t length = size_ - start;
    size_t extra = 0;
    for (size_t rest = length >> 7; rest; rest >>= 7) ++extra;
    if (extra) {
      raw(extra);
      std::memmove(&buffer_[start + extra], &buffer_[start], length);
    }
    put_varint(&buffer_[start - 1], length);
  }

  // An entry of a map by string. `write_value` writes the field kEntryValue.
  template <typename Write>
  void entry(int field, std::string_view key, Write write_value) {
    nested(field, [&] {
      text(kEntryKey, key);
      write_value();
    });
  }
  template <typename Fill>
  void message_entry(int field, std::string_view key, Fill fill) {
    entry(field, key, [&] { nested(kEntryValue, fill); });
  }

  static constexpr int kEntryKey = 1, kEntryValue = 2;

 private:
  static constexpr size_t kLongestVarint = 10;

  static char* put_varint(char* out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
    *out++ = static_cast<char>(value);
    return out;
  }
  // Names and orders are so short that a call to memcpy would cost more than the copying.
  static void copy_text(const char* text, size_t size, char* out) {
    const auto both_ends = [&](size_t part) {
      std::memcpy(out, text, part);
      std::memcpy(out + size - part, text + size - part, part);
    };
    if (size > 32 || size < 2) return void(std::copy_n(text, size, out));
    if (size >= 16) return both_ends(16);
    if (size >= 8) return both_ends(8);
    if (size >= 4) return both_ends(4);
    both_ends(2);
  }
  char* room(size_t count) {
    if (size_ + count > buffer_.size()) buffer_.resize(2 * (size_ + count));
    return buffer_.data() + size_;
  }

  std::vector<char> buffer_;
  size_t size_ = 0;
};

// Walks the fields of one message. Throws InputError if the bytes are not a message.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  bool next() {
    if (rest_.empty()) return false;
    field_start_ = rest_.data();
    // Nearly every field is a short text, whose tag and length are a byte each.
    const auto tag = static_cast<uint8_t>(rest_[0]);
    if ((tag & 0x87) == kDelimited && tag >> 3 && rest_.size() > 1 && !(rest_[1] & 0x80)) {
      const size_t length = rest_[1];
      field_ = tag >> 3;
      type_ = kDelimited;
      rest_.remove_prefix(2);
      take(length);
    } else {
      read_any_field();
    }
    return true;
  }

  int field() const { return field_; }
  // With its tag, as it stands in the message.
  std::string_view whole_field() const {
    return {field_start_, static_cast<size_t>(rest_.data() - field_start_)};
  }
  int64_t number() const { return expect(kVarint), static_cast<int64_t>(number_); }
  float real() const { return expect(kFixed32), load_float(payload_.data()); }
  std::string_view bytes() const { return expect(kDelimited), payload_; }

  // Repeated numbers may be packed or not.
  void append_numbers(std::vector<int64_t>& out) const {
    if (type_ == kVarint) return out.push_back(number());
    for (std::string_view rest = bytes(); !rest.empty();) {
      out.push_back(static_cast<int64_t>(read_varint(rest)));
    }
  }
  void append_reals(std::vector<float>& out) const {
    if (type_ == kFixed32) return out.push_back(real());
    if (bytes().size() % sizeof(float)) fail();
    for (size_t at = 0; at < payload_.size(); at += sizeof(float)) {
      out.push_back(load_float(payload_.data() + at));
    }
  }

 private:
  [[gnu::noinline]] void read_any_field() {
    const uint64_t tag = read_varint(rest_);
    if (tag >> 3 == 0 || tag >> 32) fail();
    field_ = static_cast<int>(tag >> 3);
    type_ = static_cast<int>(tag & 7);
    switch (type_) {
      case kVarint: number_ = read_varint(rest_); break;
      case kFixed64: take(8); break;
      case kDelimited: take(read_varint(rest_)); break;
      case kFixed32: take(4); break;
      default: fail();
    }
  }

  [[noreturn, gnu::noinline]] static void fail() {
    throw InputError("the protobuf message is cut off or damaged");
  }

  static uint64_t read_varint(std::string_view& bytes) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(bytes[0]);
      bytes.remove_prefix(1);
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    fail();
  }
  static float load_float(const char* bytes) {
    float value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
  }
  void take(uint64_t count) {
    if (count > rest_.size()) fail();
    payload_ = {rest_.data(), count};
    rest_.remove_prefix(count);
  }
  void expect(WireType type) const {
    if (type_ != type) fail();
  }

  std::string_view rest_, payload_;
  const char* field_start_ = nullptr;
  uint64_t number_ = 0;
  int field_ = 0, type_ = 0;
};

}  // namespace diplo
