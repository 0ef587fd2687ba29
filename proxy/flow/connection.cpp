#include "proxy/flow/connection.hpp"

#include <array>

#include "proxy/core/append.hpp"

namespace postern {

Flow Connection::begin_flow(std::optional<Attempt> attempt, bool inspected) {
  static constexpr auto intake_names =
      std::to_array<std::string_view>({"proxy", "connect", "socks", "capture"});
  std::string id;
  append_all(id, {id_, ".", std::to_string(++flows_)});
  return {session(),
          std::move(id),
          std::move(attempt),
          {intake_names.at(static_cast<std::size_t>(intake_)), source_, inspected},
          seat_};
}

Flow Connection::begin_request(std::optional<Attempt> attempt) {
  return begin_flow(std::move(attempt), true);
}

Flow Connection::begin_tunnel(std::optional<Destination> destination) {
  if (!destination) return begin_flow(std::nullopt, false);
  return begin_flow(Attempt{std::move(*destination)}, false);
}

}  // namespace postern
