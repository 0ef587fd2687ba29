#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

namespace postern {

// The ports from `first` to `last`. A port on its own is a range of one.
struct PortRange {
  // NOLINTNEXTLINE(google-explicit-constructor): one port stands wherever a range can
  constexpr PortRange(std::uint16_t port) : first(port), last(port) {}
  constexpr PortRange(std::uint16_t from, std::uint16_t to) : first(from), last(to) {}

  constexpr bool is_single() const { return first == last; }
  constexpr bool contains(PortRange other) const {
    return first <= other.first && other.last <= last;
  }
  constexpr std::optional<PortRange> shared_with(PortRange other) const {
    if (last < other.first || other.last < first) return std::nullopt;
    return PortRange(std::max(first, other.first), std::min(last, other.last));
  }
  std::string to_string() const {
    return std::to_string(first) + (is_single() ? "" : "-" + std::to_string(last));
  }
  bool operator==(const PortRange&) const = default;

  std::uint16_t first;
  std::uint16_t last;
};

inline constexpr PortRange every_port{1, UINT16_MAX};

}  // namespace postern
