#include "sandbox-glue/agent/document_secrets.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/lists.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/agent/documents.hpp"
#include "sandbox-glue/secrets/free_text.hpp"
#include "sandbox-glue/secrets/guess.hpp"

namespace postern::view {
namespace {

// Under these stand the names of variables, not values.
constexpr auto keys_of_variable_names = std::to_array<std::string_view>(
    {"bearer_token_env_var", "env_key", "env_vars", "env_http_headers"});

// Where a string stands in its document.
struct Standing {
  std::string name;    // its key, or the option before it
  std::string host;    // of the server that it belongs to
  std::string header;  // whose value it is
  std::string query;   // likewise
  bool in_server = false;
  bool is_variable = false;  // it is a variable's value, so its name alone can mark a secret
  bool names_variable = false;
  bool is_login = false;  // it is a secret, whatever it looks like
};

bool could_be_key(const FoundSecret& secret) {
  const auto value = secret.value.reveal();
  return secret.pem || secret.spelling != FoundSecret::Spelling::plain ||
         (looks_random(value) && value.find_first_of(" \t()$") == value.npos);
}

// The same text is read in several ways, and the first to claim a stretch has it.
class SecretsOfString {
 public:
  SecretsOfString(std::string_view text, const Standing& standing) : text_(text) {
    const bool is_sure = standing.is_variable || !standing.header.empty();
    if (is_sure) read(standing.name + "=", true);
    for (FoundSecret& secret : secrets_in_free_text(text)) add(std::move(secret));
    if (!is_sure) read(standing.name + "=", false);
    read("", false);
    if (standing.name == "url") read_query();
    if (standing.name.ends_with("_HEADERS")) read_headers();
    // Whatever its name, it goes to its server as before.
    const bool is_odd_header = !(standing.header.empty() && standing.query.empty()) &&
                               looks_random(text) && !text.contains(' ');
    // A line break or ` #` ends a value in a dotenv file, but not here.
    const bool is_cut_short = is_sure && found_.size() == 1 && found_.front().span.begin == 0 &&
                              found_.front().span.end < text.size();
    if (is_cut_short) found_.clear();
    if (is_cut_short || ((standing.is_login || is_odd_header) && !is_harmless_value(text))) {
      add({.span = {0, text.size()}, .value = Secret(text)});
    }
    std::ranges::sort(found_, {}, [](const FoundSecret& secret) { return secret.span.begin; });
  }

  std::vector<FoundSecret>& found() { return found_; }

 private:
  void read(const std::string& lead, bool is_sure) {
    const std::string line = lead + std::string(text_);
    for (FoundSecret& secret : find_secrets(SecretFormat::dotenv, line)) {
      if (secret.span.begin < lead.size() || !(is_sure || could_be_key(secret))) continue;
      secret.span = {secret.span.begin - lead.size(), secret.span.end - lead.size()};
      add(std::move(secret));
    }
  }

  // `a=1,b=2` for OpenTelemetry, and lines of `a: 1` for Claude Code.
  void read_headers() {
    for (const auto line : split(text_, '\n')) {
      for (const auto pair : split(line, ',')) {
        const auto [name, rest] = split_once(pair, pair.contains(": ") ? ':' : '=');
        const auto value = trim(rest);
        if (!looks_like_key(value) || value.find_first_of(" \"") != value.npos) continue;
        const auto at = static_cast<std::size_t>(value.data() - text_.data());
        add({.span = {at, at + value.size()},
             .value = Secret(value),
             .header = std::string(trim(name))});
      }
    }
  }

  void read_query() {
    for (const auto pair : split(split_once(text_, '?').second, '&')) {
      const auto [name, value] = split_once(pair, '=');
      if (!looks_random(value) || !is_alnum_or("-_", value)) continue;
      const auto at = static_cast<std::size_t>(value.data() - text_.data());
      add({.span = {at, at + value.size()}, .value = Secret(value), .query = std::string(name)});
    }
  }

  void add(FoundSecret secret) {
    const auto overlaps = [&secret](const FoundSecret& other) {
      return other.span.begin < secret.span.end && secret.span.begin < other.span.end;
    };
    if (std::ranges::none_of(found_, overlaps)) found_.push_back(std::move(secret));
  }

  std::string_view text_;
  std::vector<FoundSecret> found_;
};

class DocumentCover {
 public:
  DocumentCover(const Environment& host, const StandIn& stand_in, bool keeps_paths)
      : host_(host), stand_in_(stand_in), keeps_paths_(keeps_paths) {}

  void cover_members(json::object& object, Standing outer) {
    const std::string holder = std::exchange(outer.name, "");
    for (const char* key : {"url", "base_url"}) {
      const auto* url = object.if_contains(key);
      if (url == nullptr || !url->is_string()) continue;
      outer.host = Url::split(url->get_string().subview()).authority;
      outer.in_server = true;
    }
    if (holder == "mcpServers" || holder == "mcp_servers") {
      outer.in_server = true;
      if (!keeps_paths_) leave_out_keyed_servers(object);
    }
    for (auto& entry : object) {
      Standing standing = outer;
      standing.name = entry.key();
      standing.is_variable = holder == "env" || holder == "set";
      if (holder.ends_with("headers")) standing.header = standing.name;
      if (holder == "query_params") standing.query = standing.name;
      if (is_among(keys_of_variable_names, standing.name)) standing.names_variable = true;
      standing.is_login = standing.name.contains("bearer_token") || standing.name == "env_key";
      cover(entry.value(), standing);
    }
  }

  CoveredDocument result;

 private:
  void leave_out_keyed_servers(json::object& servers) {
    for (const auto& server : json::object(servers)) {
      const auto* url = json_member(server.value(), "url").if_string();
      if (url == nullptr || !has_key_in_path(url->subview())) continue;
      result.left_out.emplace_back(server.key());
      servers.stable_erase(server.key());
    }
  }

  void cover(json::value& value, const Standing& standing) {
    if (value.is_object()) return cover_members(value.get_object(), standing);
    if (value.is_array()) {
      Standing of_item = standing;
      for (auto& item : value.get_array()) {
        const std::string word(item.is_string() ? item.get_string().subview() : "");
        cover(item, word.starts_with("--") ? standing : of_item);
        const bool is_option = word.starts_with("--") && !word.contains('=');
        of_item.name = is_option ? word.substr(2) : standing.name;
        of_item.is_variable = is_option;
      }
    }
    if (!value.is_string()) return;
    const std::string text(value.get_string().subview());
    if (standing.names_variable) return pass_variable(text, standing);
    if (standing.in_server) pass_references(text, standing);
    value = covered(text, standing);
  }

  std::string covered(std::string_view text, const Standing& standing) const {
    std::string shown;
    std::size_t at = 0;
    SecretsOfString secrets(text, standing);
    for (FoundSecret& secret : secrets.found()) {
      if (secret.name.empty() || secret.name == "token") secret.name = standing.name;
      if (secret.host.empty()) secret.host = standing.host;
      if (secret.query.empty()) secret.query = standing.query;
      if (!standing.header.empty()) secret.header = standing.header;
      const auto placeholder = stand_in_(secret);
      if (!placeholder) continue;
      shown.append(text.substr(at, secret.span.begin - at)).append(secret.written(*placeholder));
      at = secret.span.end;
    }
    return shown.append(text.substr(at));
  }

  // `${NAME}` and `${NAME:-default}`.
  void pass_references(std::string_view text, const Standing& standing) {
    for (auto at = text.find("${"); at != text.npos; at = text.find("${", at + 2)) {
      const auto rest = text.substr(at + 2);
      const auto before = text.substr(0, at);
      Standing of_variable = standing;
      if (standing.name == "url" && before.ends_with('=')) {
        const auto parameter = before.substr(before.find_last_of("?&") + 1);
        of_variable.query = parameter.substr(0, parameter.size() - 1);
      }
      of_variable.is_login = before.ends_with("Bearer ");
      pass_variable(std::string(rest.substr(0, rest.find_first_of(":}"))), of_variable);
    }
  }

  void pass_variable(const std::string& name, Standing standing) {
    const auto found = host_.find(name);
    if (found == host_.end() || to_lower(name).ends_with("_proxy")) return;
    const auto& used_as = standing.query.empty() ? standing.name : standing.query;
    standing.is_login = standing.is_login || is_secret_by_name(used_as, found->second);
    standing.name = name;
    standing.is_variable = true;
    // One use as a key makes it one.
    if (auto shown = covered(found->second, standing); shown != found->second) {
      result.variables[name] = std::move(shown);
    } else {
      result.variables.try_emplace(name, std::move(shown));
    }
  }

  const Environment& host_;
  const StandIn& stand_in_;
  bool keeps_paths_;
};

}  // namespace

CoveredDocument cover_document(json::object& document, const Environment& host,
                               const StandIn& stand_in, bool keeps_paths) {
  DocumentCover cover(host, stand_in, keeps_paths);
  cover.cover_members(document, {});
  return std::move(cover.result);
}

}  // namespace postern::view
