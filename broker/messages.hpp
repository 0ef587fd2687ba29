// Everything that the supervisor says to the broker.
#pragma once

#include "broker/source_settings.hpp"
#include "proxy/session/messages.hpp"

namespace postern {

BOOST_DESCRIBE_STRUCT(SourceSettings, (), (type, values, lists, maps, secrets))

struct CaLocation {
  std::string certificate_path;
  std::string key_path;
  bool create;  // make both if neither exists
};
BOOST_DESCRIBE_STRUCT(CaLocation, (), (certificate_path, key_path, create))

struct BrokerCredential {
  std::string name;
  std::string placeholder_prefix;  // for clients that check how their key begins
  SourceSettings source;
};
BOOST_DESCRIBE_STRUCT(BrokerCredential, (), (name, placeholder_prefix, source))

struct CaCertificate {
  std::string pem;  // what a sandbox must trust
};
BOOST_DESCRIBE_STRUCT(CaCertificate, (), (pem))

// The first message, and sent again when the config is reloaded.
struct ConfigureBroker {
  static constexpr std::string_view type = "configure";
  using Reply = CaCertificate;
  std::optional<CaLocation> ca;  // none: a new one, in memory. Only the first message's counts.
  std::vector<BrokerCredential> credentials;
};
BOOST_DESCRIBE_STRUCT(ConfigureBroker, (), (ca, credentials))

struct Placeholders {
  std::map<std::string, std::string> by_credential;
};
BOOST_DESCRIBE_STRUCT(Placeholders, (), (by_credential))

// Sets which credentials a session may lease; one that it already has keeps its placeholder. Fails
// if a source plainly can't work: its variable is unset, its file unreadable, its program missing.
struct EnableCredentials {
  static constexpr std::string_view type = "enable_credentials";
  using Reply = Placeholders;
  std::string session_id;
  std::string session;  // its name
  std::vector<std::string> credentials;
  bool check_sources = true;
};
BOOST_DESCRIBE_STRUCT(EnableCredentials, (), (session_id, session, credentials, check_sources))

struct EndLeases {
  static constexpr std::string_view type = "end_leases";
  using Reply = Done;
  std::string session_id;
};
BOOST_DESCRIBE_STRUCT(EndLeases, (), (session_id))

}  // namespace postern
