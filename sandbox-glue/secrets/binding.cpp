#include "sandbox-glue/secrets/binding.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/wire/postgres/startup.hpp"
#include "proxy/wire/secrets/sigv4.hpp"
#include "sandbox-glue/secrets/guess.hpp"
#include "sandbox-glue/secrets/known_keys.hpp"
#include "sandbox-glue/secrets/placeholder.hpp"

namespace postern::view {
namespace {

constexpr std::size_t longest_injected_value = 8192;
constexpr std::string_view aws_id_name = "ACCESS_KEY_ID";

bool is_login_file(const Path& place, SecretFormat format, const Path& project) {
  constexpr auto names = std::to_array<std::string_view>(
      {"auth.json", ".credentials.json", ".claude.json", "oauth_creds.json", "hosts.yml"});
  const auto is_it = [name = place.filename().native()](auto known) {
    return name.contains(known);
  };
  return (format == SecretFormat::json || format == SecretFormat::settings) &&
         (!contains(project, place) || std::ranges::any_of(names, is_it));
}

std::string label_in(const Path& place, const Path& project, const FoundSecret& found) {
  return fmt::format("{} in {}", found.name.empty() ? "a secret" : printable(found.name, 64),
                     printable(shown(place, project), 200));
}

std::string key_id_of(const CoveredSecret& secret) {
  std::string name = secret.found.name.substr(0, 64);
  std::erase_if(name, [](char c) { return !is_alnum(c) && c != '_' && c != '-'; });
  return fmt::format("{}{}:{}", workspace_key_mark, name,
                     to_hex(sha256(secret.placeholder)).substr(0, 12));
}

void add_key_host(WorkspaceKey& key, std::string_view host) {
  const auto pattern = HostPattern::parse(host);
  if (pattern && !pattern->wildcard && !pattern->has_port_range())
    add_once(key.hosts, Rule{*pattern});
}

void bind_to_hosts(WorkspaceKey& key, const FoundSecret& found) {
  if (!found.host.empty()) {
    add_key_host(key, found.host);
    // Yarn 1 sends npm's token to its own name for that registry.
    if (found.host == "registry.npmjs.org") add_key_host(key, "registry.yarnpkg.com");
    add_once(found.query.empty() ? key.headers : key.queries,
             found.query.empty() ? found.header : found.query);
    key.asks = key.asks && key.hosts.empty();
    return;
  }
  // A name alone is weaker than a prefix: OPENAI_API_KEY often holds another provider's key.
  const KnownKey* known = known_prefix_of(found.value.reveal()).key;
  if (known != nullptr && !known->hosts.empty()) {
    key.asks = false;
  } else {
    known = known_key_named(found.name);
  }
  if (known == nullptr) return;
  for (const auto& host : known->hosts) add_key_host(key, host);
  for (const auto& header : known->headers) add_once(key.headers, header);
  if (known->query) add_once(key.queries, *known->query);
}

void bind_to_database(WorkspaceKey& key, const FoundSecret::Database& database) {
  auto server = HostPattern::parse(database.server);
  if (!server || server->wildcard || server->has_port_range() || database.user.empty()) return;
  server->port = server->port.value_or(postgres::usual_port);
  key.logins.push_back({{std::move(*server), Protocol::postgres}, database.user});
}

// In `.pgpass`, a backslash escapes the character after it.
Secret value_in(SecretFormat format, const FoundSecret& found) {
  if (format != SecretFormat::pgpass) return found.value;
  std::string plain(found.value.reveal());
  for (auto at = plain.find('\\'); at < plain.size() - 1; at = plain.find('\\', at + 1)) {
    plain.erase(at, 1);
  }
  return Secret::take(plain);
}

// `ID:SECRET[:TOKEN]`, if this is an id and its file has the rest under the matching names.
std::optional<Secret> aws_keys_of(const CoveredFile& file, const CoveredSecret& id) {
  const auto name = to_upper(id.found.name);
  if (!name.ends_with(aws_id_name)) return std::nullopt;
  const auto nearest = [&](std::string_view ending) {
    const auto wanted = name.substr(0, name.size() - aws_id_name.size()).append(ending);
    const CoveredSecret* best = nullptr;
    for (const CoveredSecret& other : file.secrets) {
      if (other.found.section != id.found.section || to_upper(other.found.name) != wanted) continue;
      if (best == nullptr || best < &id) best = &other;
    }
    return best != nullptr ? best->found.value : Secret();
  };
  const sigv4::Keys keys{id.found.value, nearest("SECRET_ACCESS_KEY"), nearest("SESSION_TOKEN")};
  return keys.secret.empty() ? std::nullopt : std::optional(keys.joined());
}

}  // namespace

std::multimap<std::string, std::string> former_scopes(const ProjectSecrets& secrets) {
  std::multimap<std::string, std::string> scopes;
  for (const OtherKey& other : secrets.other_keys()) {
    if (!other.is_former) continue;
    for (const auto& [place, file] : secrets.files()) {
      for (const CoveredSecret& secret : file.secrets) {
        const CoveredSecret before{
            {secret.found, placeholder_for(other.key, secret.found.value.reveal())}};
        scopes.emplace(key_id_of(secret), scope_of_key(key_id_of(before), other.directory));
      }
    }
  }
  return scopes;
}

std::string scope_of_key(const std::string& id, const Path& project) {
  return id + " in " + printable(project.native(), 4096);
}

std::vector<BoundKey> bind_keys(const ProjectSecrets& secrets) {
  std::vector<BoundKey> keys;
  std::map<std::string_view, std::size_t> by_placeholder;
  // The user's come first, so that a sandbox can neither crowd them out nor add to them.
  for (const bool vouched : {true, false}) {
    for (const auto& [place, file] : secrets.files()) {
      if (is_login_file(place, file.format, secrets.sharing().checkout)) continue;
      for (const CoveredSecret& secret : file.secrets) {
        const FoundSecret& found = secret.found;
        if (secret.vouched != vouched || !(found.for_http || found.database) ||
            found.value.reveal().size() > longest_injected_value) {
          continue;
        }
        if (!by_placeholder.contains(secret.placeholder)) {
          if (keys.size() == limits::workspace_secrets) continue;
          by_placeholder.emplace(secret.placeholder, keys.size());
          auto label = label_in(place, secrets.project(), found);
          if (!vouched) label += " (which a sandbox may have written)";
          const auto aws = aws_keys_of(file, secret);
          keys.push_back({{.id = key_id_of(secret),
                           .label = std::move(label),
                           .placeholder = secret.placeholder,
                           .signs = aws.has_value(),
                           .for_http = false},
                          aws.value_or(value_in(file.format, found))});
        }
        WorkspaceKey& key = keys[by_placeholder.at(secret.placeholder)].key;
        key.for_http = key.for_http || found.for_http;
        if (vouched && found.for_http) bind_to_hosts(key, found);
        if (vouched && found.database) bind_to_database(key, *found.database);
      }
    }
  }
  return keys;
}

bool has_verifying_login(const ProjectSecrets& secrets) {
  const auto verifies = [](const CoveredSecret& secret) {
    return secret.vouched && secret.found.database && secret.found.database->verifies;
  };
  return std::ranges::any_of(secrets.files(), [&verifies](const auto& entry) {
    return std::ranges::any_of(entry.second.secrets, verifies);
  });
}

SecretPrints WatchList::update(const ProjectSecrets& secrets, std::string_view given) {
  for (const auto& [place, file] : secrets.files()) {
    for (const CoveredSecret& secret : file.secrets) {
      const FoundSecret& found = secret.found;
      const auto value = found.pem ? found.pem->telling_line() : found.value.reveal();
      const auto is_plain = [](char c) { return c > ' ' && c <= '~'; };
      // An AWS key's id is no secret by itself: every presigned URL has it.
      if (!secret.vouched || !looks_random(value) || !std::ranges::all_of(value, is_plain) ||
          to_upper(found.name).ends_with(aws_id_name) || secrets.is_in_view(found.value) ||
          by_placeholder_.size() == limits::workspace_secrets) {
        continue;
      }
      by_placeholder_.try_emplace(placeholder_for(secrets.key(), value),
                                  label_in(place, secrets.project(), found), Secret(value));
    }
  }
  SecretPrints prints{.salt = random_id(32)};
  for (const auto& [placeholder, watched] : by_placeholder_) {
    if (!given.contains(watched.value.reveal()) && !secrets.is_in_view(watched.value)) {
      prints.add(watched.label, watched.value.reveal());
    }
  }
  return prints;
}

}  // namespace postern::view
