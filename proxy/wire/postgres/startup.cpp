#include "proxy/wire/postgres/startup.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/byte_reader.hpp"
#include "proxy/wire/postgres/messages.hpp"

namespace postern::postgres {
namespace {

constexpr std::uint32_t cancel_code = 80877102;
constexpr std::uint32_t ssl_code = 80877103;
constexpr std::uint32_t gss_code = 80877104;
constexpr std::size_t greeting_head_bytes = 8;

std::string framed_greeting(std::uint32_t code, std::string_view body) {
  std::string bytes;
  append_number(greeting_head_bytes + body.size(), 4, bytes);
  append_number(code, 4, bytes);
  return bytes.append(body);
}

Verdict<> add_parameter(Startup& startup, std::string_view name, std::string_view value) {
  // Some poolers ignore the letter case of these names, and the server does not.
  const auto word = to_lower(name);
  if (word == "user") {
    startup.user = value;
  } else if (word == "database") {
    startup.database = value;
  } else if (word.starts_with("_pq_.")) {
    startup.extensions.emplace_back(name);
  } else if (word == "replication") {
    startup.replication = !is_among(std::array{"false", "off", "no", "0"}, to_lower(value));
    if (startup.replication) startup.settings.emplace_back(word, value);
  } else if (is_alnum_or("_.$", name)) {
    startup.settings.emplace_back(word == "options" ? word : name, value);
  } else {
    return refuse(Reason::bad_request, "a start-up parameter has a name that no setting has");
  }
  return {};
}

Verdict<Startup> parse_startup(std::uint32_t code, std::string_view body) {
  Startup startup;
  if (code >= std::to_underlying(Version::v3_2)) startup.version = Version::v3_2;
  startup.wanted_other_version = code != std::to_underlying(startup.version);
  std::set<std::string> seen;
  while (body.size() != 1 || body.front() != '\0') {
    const auto name = take_string(body);
    const auto value = take_string(body);
    if (!name || !value || name->empty()) {
      return refuse(Reason::bad_request, "the start-up message is malformed");
    }
    if (!seen.insert(to_lower(*name)).second) {
      return refuse(Reason::bad_request, "the start-up message has a parameter twice");
    }
    if (auto added = add_parameter(startup, *name, *value); !added) return pass(added);
  }
  if (startup.user.empty()) return refuse(Reason::bad_request, "the client names no user");
  if (startup.database.empty()) startup.database = startup.user;
  if (startup.database.size() > name_bytes) {
    return refuse(Reason::bad_request, "a database's name has at most {} bytes", name_bytes);
  }
  if (mentions_placeholder(startup.database)) {
    return refuse(Reason::bad_request, "a placeholder goes in the password, not in a name");
  }
  return startup;
}

// As the server splits them: at blanks that no backslash escapes.
std::vector<std::string> option_words(std::string_view options) {
  std::vector<std::string> words(1);
  for (std::size_t at = 0; at < options.size(); ++at) {
    if (std::string_view(" \t\n\v\f\r").contains(options[at])) {
      words.emplace_back();
    } else {
      if (options[at] == '\\') ++at;
      words.back() += options.substr(at, 1);
    }
  }
  std::erase(words, "");
  return words;
}

}  // namespace

bool opens_greeting(std::string_view input) {
  ByteReader reader(input);
  const auto length = reader.number(4);
  const auto code = reader.number(4);
  return reader.ok() && length >= greeting_head_bytes && length <= limits::postgres_login_bytes &&
         (code >> 16U == 3 || (code >= cancel_code && code <= gss_code));
}

Verdict<std::optional<ParsedGreeting>> parse_greeting(std::string_view input) {
  if (input.size() < greeting_head_bytes) return std::nullopt;
  if (!opens_greeting(input)) {
    return refuse(Reason::protocol_mismatch,
                  "this host takes only PostgreSQL's protocol 3, which this is not");
  }
  ByteReader reader(input);
  const std::size_t length = reader.number(4);
  const auto code = reader.number(4);
  const auto body = reader.bytes(length - greeting_head_bytes);
  if (!reader.ok()) return std::nullopt;
  if (code == ssl_code && body.empty()) return ParsedGreeting{SslRequest{}, length};
  if (code == gss_code && body.empty()) return ParsedGreeting{GssRequest{}, length};
  if (code == cancel_code && is_cancel_key(body)) {
    return ParsedGreeting{CancelRequest{std::string(body)}, length};
  }
  if (code >> 16U != 3) return refuse(Reason::bad_request, "the request has a wrong length");
  auto startup = parse_startup(code, body);
  if (!startup) return pass(startup);
  return ParsedGreeting{std::move(*startup), length};
}

Verdict<> check_options(const Startup& startup, const Host& host) {
  const auto found =
      std::ranges::find(startup.settings, "options", &std::pair<std::string, std::string>::first);
  if (found == startup.settings.end()) return {};
  const std::string name = host.to_string();
  const auto label = split_once(name, '.').first;
  bool follows_switch = false;
  for (const auto& word : option_words(found->second)) {
    const auto [key, value] = split_once(word, '=');
    if (key == "endpoint" || key == "project") {
      if (label != value && label != std::string(value) + "-pooler") {
        return refuse(Reason::fronting_host, "its `options` name another endpoint than {}", name);
      }
    } else if (word != "-c" && !(word.contains('=') && (follows_switch || word.starts_with("-c") ||
                                                        word.starts_with("--")))) {
      return refuse(Reason::bad_request, "`options` may hold only settings, as in -c name=value");
    }
    follows_switch = word == "-c";
  }
  return {};
}

std::string write_startup(const Startup& startup, std::string_view user) {
  std::string body;
  const auto add = [&body](std::string_view name, std::string_view value) {
    body.append(name).append(1, '\0').append(value).append(1, '\0');
  };
  add("user", user);
  add("database", startup.database);
  for (const auto& [name, value] : startup.settings) add(name, value);
  return framed_greeting(std::to_underlying(startup.version), body + '\0');
}

std::string write_ssl_request() {
  return framed_greeting(ssl_code, "");
}

std::string write_cancel_request(std::string_view key) {
  return framed_greeting(cancel_code, key);
}

Action database_action(std::string_view database) {
  Action action{Verb::database};
  for (const char c : database) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_odd = byte <= ' ' || byte == 0x7f || c == '%' || c == '*';
    action.name += is_odd ? fmt::format("%{:02X}", byte) : std::string(1, c);
  }
  return action;
}

Content content_of(const Startup& startup) {
  // Even a logical replication connection can take a base backup of the whole cluster.
  return {.language = Language::postgres,
          .actions = {startup.replication ? Action{Verb::database, std::string(every_database)}
                                          : database_action(startup.database)}};
}

}  // namespace postern::postgres
