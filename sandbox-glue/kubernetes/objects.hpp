// The API server's JSON as values. Tenants write most of it, so nothing in one object can make a
// list or an event unreadable.
#pragma once

#include "proxy/core/json.hpp"
#include "proxy/core/names/address.hpp"

namespace postern::kubernetes {

// Its value names the ConfigMap, and this key of that holds the policy.
inline constexpr std::string_view policy_label = "postern/policy";
inline constexpr std::string_view policy_key = "policy.yaml";

struct Pod {
  static Pod read(const json::value& object);
  bool operator==(const Pod&) const = default;

  std::string uid;
  std::string tenant;  // its namespace
  std::string name;
  std::string policy;  // empty if it has no label
  std::vector<IpAddress> addresses;
  bool host_network = false;
  bool deleting = false;
  bool finished = false;  // it still shows its addresses, but has given them back
};

struct ConfigMap {
  static ConfigMap read(const json::value& object);
  bool operator==(const ConfigMap&) const = default;

  std::string uid;
  std::string version;
  std::optional<std::string> policy;
  std::string policy_digest;
};

struct ListPage {
  static Result<ListPage> parse(std::string_view text);

  json::array items;
  std::string resource_version;
  std::string continuation;  // empty on the last page
};

struct WatchEvent {
  enum class Kind { changed, deleted, bookmark, gone };
  // Fails for an error event, too, unless that says that the version is gone.
  static Result<WatchEvent> parse(std::string_view line);

  Kind kind;
  json::value object;
  std::string resource_version;
};

// The message of a `Status` object, printable. Empty if the text is none.
std::string status_message(std::string_view text);

}  // namespace postern::kubernetes
