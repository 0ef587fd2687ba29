// What a PostgreSQL client sends before it logs in.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "proxy/core/names/destination.hpp"
#include "proxy/core/reason.hpp"
#include "proxy/wire/content/actions.hpp"

namespace postern::postgres {

inline constexpr std::uint16_t usual_port = 5432;
// A server cuts a longer name short, and would then open a database that was not judged.
inline constexpr std::size_t name_bytes = 63;

// The two differ only in the length of a cancel key.
enum class Version : std::uint32_t { v3_0 = 0x30000, v3_2 = 0x30002 };

struct Startup {
  Version version = Version::v3_0;
  bool wanted_other_version = false;
  std::string user;
  std::string database;  // the user's name, if the client named none
  bool replication = false;
  std::vector<std::pair<std::string, std::string>> settings;  // all but those two names
  std::vector<std::string> extensions;                        // `_pq_.*`, which go no further
};

struct SslRequest {};
struct GssRequest {};
struct CancelRequest {
  std::string key;  // a process id and a secret, as in BackendKeyData
};

using Greeting = std::variant<Startup, SslRequest, GssRequest, CancelRequest>;

struct ParsedGreeting {
  Greeting greeting;
  std::size_t consumed;
};

// Whether these first bytes are PostgreSQL's.
bool opens_greeting(std::string_view input);
// Nothing until all of it is there. A refusal repeats none of the input.
Verdict<std::optional<ParsedGreeting>> parse_greeting(std::string_view input);
// Refuses `options` that hold more than settings, or that a shared host would route by.
Verdict<> check_options(const Startup& startup, const Host& host);

// It always names the database, so the server's default plays no part.
std::string write_startup(const Startup& startup, std::string_view user);
std::string write_ssl_request();
std::string write_cancel_request(std::string_view key);

// As rules name it: with `%`, `*`, blanks and control characters percent-escaped.
Action database_action(std::string_view database);
Content content_of(const Startup& startup);

}  // namespace postern::postgres
