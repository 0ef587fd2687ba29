#include "sandbox-glue/secrets/find.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/names/url.hpp"
#include "sandbox-glue/secrets/free_text.hpp"
#include "sandbox-glue/secrets/guess.hpp"
#include "sandbox-glue/secrets/known_keys.hpp"

namespace postern::view {
namespace {

using Spelling = FoundSecret::Spelling;

constexpr std::size_t longest_url = 4096;
constexpr std::size_t shortest_url_token = 20;

bool is_token_character(char c) {
  return is_alnum(c) || c == '-' || c == '_' || c == '.';
}

bool is_web_scheme(std::string_view scheme) {
  return to_lower(scheme).ends_with("http") || to_lower(scheme).ends_with("https");
}

// `lead` is what stands before a driver's name, as in `postgresql+asyncpg`.
std::optional<FoundSecret::Database> database_of_url(std::string_view lead, const Url& url) {
  const auto scheme = to_lower(lead.empty() ? url.scheme.value_or("") : lead);
  const UrlQuery query(url.query.substr(url.query.empty() ? 0 : 1));
  // libpq lets these override the URL's own parts.
  if (!scheme.starts_with("postg") || query.has("host") || query.has("hostaddr") ||
      query.has("port")) {
    return std::nullopt;
  }
  return {{std::string(url.authority), query.has("user") ? query.one("user") : url.user()}};
}

// The surer ways of finding come first, and the first to claim a stretch has it.
class SecretFinder {
 public:
  SecretFinder(SecretFormat format, std::string_view text)
      : format_(format), text_(text), values_(named_values(format, text)) {
    for (const NamedValue& value : values_) {
      if (!value.commented)
        settings_[{value.section, value.name}] = value.span.in(text).substr(0, longest_url);
    }
  }

  std::vector<FoundSecret> find() {
    for (PemBody& body : private_keys_in(text_)) {
      add({.span = body.span, .value = Secret(body.base64), .pem = body, .for_http = false});
    }
    for (const NamedValue& value : values_) look_at_command(value);
    for (auto at = text_.find("://"); at != text_.npos; at = text_.find("://", at + 1)) {
      look_at_url(at);
    }
    for (const NamedValue& value : values_) look_at_value(value);
    look_for_prefixes();
    return with_contexts();
  }

 private:
  TextSpan span_of(std::string_view part) const {
    const auto begin = static_cast<std::size_t>(part.data() - text_.data());
    return {begin, begin + part.size()};
  }

  void add(FoundSecret secret) {
    if (secret.value.empty() || (!secret.pem && is_harmless_value(secret.value.reveal()))) return;
    const auto next = found_.lower_bound(secret.span.begin);
    if (next != found_.end() && next->first < secret.span.end) return;
    if (next != found_.begin() && std::prev(next)->second.span.end > secret.span.begin) return;
    if (secret.database) secret.database->verifies = asks_to_verify_;
    found_.emplace_hint(next, secret.span.begin, std::move(secret));
  }

  // The innermost.
  const NamedValue* value_at(std::size_t at) const {
    const auto next = std::ranges::upper_bound(
        values_, at, {}, [](const NamedValue& one) { return one.span.begin; });
    if (next == values_.begin()) return nullptr;
    const NamedValue* value = &*std::prev(next);
    if (at >= value->span.end && value->outer) value = &values_[*value->outer];
    return at < value->span.end ? value : nullptr;
  }

  std::string_view setting(std::string_view section, std::string_view name) const {
    const auto found = settings_.find({section, name});
    return found == settings_.end() ? std::string_view() : found->second;
  }

  // `DB_HOST` for `DB_PASSWORD`.
  std::string_view database_host_of(const NamedValue& value) const {
    if (format_ == SecretFormat::pgpass) return value.section;
    const auto word = value.name.rfind("PASS");
    if (word == std::string_view::npos) return {};
    return setting(value.section, std::string(value.name.substr(0, word)) + "HOST");
  }

  // From a line of `.pgpass`, or from `PGHOST`, `PGPORT` and `PGUSER` beside `PGPASSWORD`. Under
  // another prefix, only the port says that it is PostgreSQL.
  std::optional<FoundSecret::Database> database_of(const NamedValue& value) const {
    const auto host = database_host_of(value);
    if (host.empty() || value.commented) return std::nullopt;
    std::string_view port;
    std::string_view user;
    if (format_ == SecretFormat::pgpass) {
      const auto fields = split(TextSpan{span_of(host).begin, value.span.begin}.in(text_), ':');
      port = fields.at(1) == "*" ? "" : fields.at(1);
      user = fields.at(3) == "*" ? "" : fields.at(3);
    } else {
      const std::string prefix(value.name.substr(0, value.name.rfind("PASS")));
      port = setting(value.section, prefix + "PORT");
      user = setting(value.section, prefix + "USER");
      if (user.empty()) user = setting(value.section, prefix + "USERNAME");
      if (!prefix.starts_with("PG") && !prefix.contains("POSTGRES") && port != "5432") {
        return std::nullopt;
      }
    }
    return {{fmt::format("{}{}{}", host, port.empty() ? "" : ":", port), std::string(user)}};
  }

  std::string_view word_before_plus(std::size_t end) const {
    if (end == 0 || text_[end - 1] != '+') return {};
    std::size_t begin = --end;
    while (begin > 0 && is_alnum(text_[begin - 1])) --begin;
    return TextSpan{begin, end}.in(text_);
  }

  std::string_view bound_host_of(const NamedValue& value) const {
    if (format_ == SecretFormat::netrc) return value.section;
    if (format_ == SecretFormat::npmrc && value.name.starts_with("//")) {
      return split_once(value.name.substr(2, value.name.rfind(':') - 2), '/').first;
    }
    if (format_ == SecretFormat::git_config) {
      return Url::split(split_once(split_once(value.section, '"').second, '"').first).authority;
    }
    if (format_ != SecretFormat::pypirc) return {};
    const auto repository = setting(value.section, "repository");
    if (!repository.empty()) return Url::split(repository).authority;
    return value.section == "pypi" ? "upload.pypi.org" : "";
  }

  void look_at_url(std::size_t separator) {
    std::size_t begin = separator;
    while (begin > 0 && is_alnum(text_[begin - 1])) --begin;
    const NamedValue* value = value_at(separator);
    auto text = text_.substr(begin, longest_url);
    if (value != nullptr) text = text.substr(0, value->span.end - begin);
    // In a list of URLs, the next has its own turn.
    text = text.substr(0, text.find("://", separator - begin + 1));
    text = text.substr(0, text.find_first_of(std::string_view(" \t\r\n\"\0", 6)));
    Url url = Url::split(text, "/");
    const bool for_http = is_web_scheme(url.scheme.value_or(""));
    // People leave a slash in a database's password unescaped.
    if (!url.login && !for_http) url = Url::split(text, "?");
    const bool is_local = format_ == SecretFormat::dotenv && is_loopback_host(url.authority);
    const auto last_segment = url.path.substr(url.path.rfind('/') + 1);
    const auto database = database_of_url(word_before_plus(begin), url);
    const auto add_part = [&](std::string_view part, std::string_view query = {}) {
      if (part.empty()) return;
      if (is_local) {
        local_passwords_.insert(percent_decode(part));
        return;
      }
      add({.span = span_of(part),
           .value = Secret(percent_decode(part)),
           .spelling = Spelling::percent,
           .host = std::string(url.authority),
           .query = std::string(query),
           .for_http = for_http && part.data() != last_segment.data(),
           .database = query.empty() || query == "password" ? database : std::nullopt});
    };
    const auto name = value != nullptr ? value->name : std::string_view();
    const auto [user, password] = split_once(url.login.value_or(""), ':');
    if (!is_harmless_value(password)) {
      add_part(password);
    } else if (user.size() >= shortest_url_token && for_http && looks_random(user) &&
               !is_public_name(name) && !name.ends_with("DSN")) {
      add_part(user);
    }
    for (const auto pair : split(url.query.substr(url.query.empty() ? 0 : 1), '&')) {
      const auto [parameter, argument] = split_once(pair, '=');
      if (is_secret_by_name(parameter, argument) && !is_public_name(name))
        add_part(argument, parameter);
    }
    if (to_upper(name).contains("WEBHOOK") && looks_random(last_segment)) add_part(last_segment);
  }

  void add_base64(TextSpan span, bool has_user, std::string_view host) {
    auto decoded = from_base64(span.in(text_));
    if (!decoded || (has_user && !decoded->contains(':'))) {
      return add({.span = span, .value = Secret(span.in(text_)), .host = std::string(host)});
    }
    const std::size_t lead = has_user ? decoded->find(':') + 1 : 0;
    if (is_harmless_value(std::string_view(*decoded).substr(lead)) && lead > shortest_url_token) {
      // The token is the user's name.
      return add({.span = span, .value = Secret(span.in(text_)), .host = std::string(host)});
    }
    add({.span = span,
         .value = Secret(std::string_view(*decoded).substr(lead)),
         .spelling = Spelling::base64,
         .lead = decoded->substr(0, lead),
         .host = std::string(host)});
    wipe(*decoded);
  }

  // `Bearer TOKEN` or `Basic PAIR`. Says whether it was either.
  bool add_after_scheme(std::string_view text, std::string_view host) {
    const auto [scheme, token] = split_once(text, ' ');
    const auto word = to_lower(scheme);
    if (token.empty() || (word != "basic" && word != "bearer" && word != "token")) return false;
    if (word == "basic") {
      add_base64(span_of(token), true, host);
    } else {
      add({.span = span_of(token), .value = Secret(token), .host = std::string(host)});
    }
    return true;
  }

  // `Server=db;Password=…`, `host=db password=…` or `me:…@tcp(db)/shop`.
  void look_at_connection_string(std::string_view raw) {
    if (const auto at = raw.find("@tcp("); at != raw.npos) {
      const auto password = split_once(raw.substr(0, at), ':').second;
      if (password.empty() || is_loopback_host(split_once(raw.substr(at + 5), ')').first)) return;
      return add({.span = span_of(password), .value = Secret(password), .for_http = false});
    }
    const auto parts = split(raw, raw.contains(';') ? ';' : ' ');
    const auto is_local = [](std::string_view part) {
      return is_loopback_host(split_once(split_once(part, '=').second, ',').first);
    };
    if (parts.size() < 2 || std::ranges::any_of(parts, is_local)) return;
    for (const auto part : parts) {
      const auto [name, argument] = split_once(part, '=');
      if (argument.empty() || !is_secret_by_name(name, argument)) continue;
      add({.span = span_of(argument), .value = Secret(argument), .for_http = false});
    }
  }

  // A hook, or a rule of an agent's, which saves each command that the user allows for good.
  void look_at_command(const NamedValue& value) {
    const auto raw = value.span.in(text_);
    if (format_ != SecretFormat::json || (value.name != "command" && !raw.starts_with("Bash("))) {
      return;
    }
    for (FoundSecret& secret : secrets_in_free_text(raw)) {
      secret.span = span_of(secret.span.in(raw));
      add(std::move(secret));
    }
  }

  void look_at_value(const NamedValue& value) {
    const auto raw = value.span.in(text_);
    const auto host = bound_host_of(value);
    if (format_ == SecretFormat::git_config && equals_ignoring_case(value.name, "extraheader")) {
      const auto [header, rest] = split_once(raw, ':');
      const auto content = trim(rest);
      if (content.empty() || add_after_scheme(content, host)) return;
      if (!is_secret_by_name(header, content)) return;
      return add({.span = span_of(content),
                  .value = Secret(content),
                  .host = std::string(host),
                  .header = std::string(header)});
    }
    const auto name = value.name.substr(value.name.rfind(':') + 1);
    if (format_ == SecretFormat::npmrc && (name == "_auth" || name == "_password")) {
      return add_base64(value.span, name == "_auth", host);
    }
    std::string plain = text_of(value, text_);
    const Secret secret = Secret::take(plain);
    const bool is_url = Url::split(raw).scheme && is_alnum_or("+-.", *Url::split(raw).scheme);
    if (is_url || !is_secret_by_name(name, secret.reveal())) return look_at_connection_string(raw);
    // Translations, comments and shell commands have such names too, and git has `signingkey`.
    const bool must_look_random =
        format_ == SecretFormat::json || value.in_prose ||
        (raw.contains(' ') && (value.quote == '`' || (value.commented && value.quote == 0))) ||
        (format_ == SecretFormat::git_config && !name.starts_with("pass") && name != "smtppass");
    if (add_after_scheme(raw, host) ||
        (must_look_random && (!looks_random(raw) || raw.contains(' '))) ||
        is_loopback_host(database_host_of(value)) || local_passwords_.contains(secret.reveal())) {
      return;
    }
    add({.span = value.span,
         .value = secret,
         .host = std::string(host),
         .for_http = format_ != SecretFormat::pgpass,
         .database = database_of(value)});
  }

  void look_for_prefixes() {
    for (std::size_t at = 0; at < text_.size(); ++at) {
      std::size_t end = at;
      while (end < text_.size() && is_token_character(text_[end])) ++end;
      auto token = TextSpan{std::exchange(at, end), end}.in(text_);
      while (token.ends_with('.')) token.remove_suffix(1);
      const auto prefix = known_prefix_of(token).length;
      if (prefix == 0 || !is_key_body(token.substr(0, prefix), token.substr(prefix))) continue;
      // Base64 has every short prefix somewhere.
      const auto span = span_of(token);
      if (span.begin > 0 && (text_[span.begin - 1] == '+' || text_[span.begin - 1] == '/') &&
          is_alnum_or("", token.substr(0, prefix))) {
        continue;
      }
      const NamedValue* value = value_at(span.begin);
      if (value != nullptr && token.starts_with("AIza") && is_public_name(value->name)) continue;
      add({.span = span, .value = Secret(token)});
    }
  }

  static bool is_key_body(std::string_view prefix, std::string_view body) {
    constexpr std::size_t aws_id_letters = 16;
    if (prefix != "AKIA" && prefix != "ASIA") return looks_random(body);
    return body.size() == aws_id_letters && is_alnum_or("", body) && !body.ends_with("EXAMPLE");
  }

  // The value that holds the secret, or else its line.
  TextSpan surroundings_of(const TextSpan& span, const NamedValue* value) const {
    if (value != nullptr) return value->span;
    return {text_.find_last_of('\n', span.begin) + 1,
            std::min(text_.find('\n', span.end), text_.size())};
  }

  std::string context_of(TextSpan around, const NamedValue* value) const {
    std::string context;
    if (value != nullptr) {
      context = fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n", value->name, value->section, value->quote,
                            value->outer ? values_[*value->outer].name : "\n",
                            bound_host_of(*value), database_host_of(*value));
      if (const auto database = database_of(*value)) {
        context += fmt::format("{}\n{}\n", database->server, database->user);
      }
      if (format_ == SecretFormat::npmrc && !value->name.starts_with("//")) {
        context += setting(value->section, "registry");
      }
    }
    for (auto each = found_.lower_bound(around.begin);
         each != found_.end() && each->first < around.end; ++each) {
      context.append(TextSpan{around.begin, each->first}.in(text_)).append(1, '\0');
      around.begin = std::min(each->second.span.end, around.end);
    }
    return sha256(context.append(around.in(text_)));
  }

  std::vector<FoundSecret> with_contexts() {
    // Each is worked out once, as one value or line may hold any number of secrets.
    std::map<const NamedValue*, std::pair<TextSpan, std::string>> known;
    std::vector<FoundSecret> secrets;
    secrets.reserve(found_.size());
    for (const auto& [begin, found] : found_) {
      const NamedValue* value = value_at(begin);
      auto& [around, context] = known[value];
      if (begin >= around.end) {
        around = surroundings_of(found.span, value);
        context = context_of(around, value);
      }
      FoundSecret& secret = secrets.emplace_back(found);
      secret.context = context + secret.lead;
      if (value == nullptr) continue;
      secret.name = value->name.substr(value->name.rfind(':') + 1);
      secret.section = value->section;
    }
    return secrets;
  }

  SecretFormat format_;
  std::string_view text_;
  bool asks_to_verify_ = text_.contains("verify-full") || text_.contains("verify-ca");
  std::vector<NamedValue> values_;
  std::map<std::pair<std::string_view, std::string_view>, std::string_view> settings_;
  std::set<std::string, std::less<>> local_passwords_;
  std::map<std::size_t, FoundSecret> found_;  // by where each begins
};

// As PowerShell and Notepad save it.
std::vector<FoundSecret> find_in_utf16(SecretFormat format, std::string_view text) {
  std::string narrow;
  for (std::size_t at = 2; at + 1 < text.size(); at += 2) {
    narrow += text[at + 1] == '\0' ? text[at] : '\x80';
  }
  auto secrets = SecretFinder(format, narrow).find();
  wipe(narrow);
  for (FoundSecret& secret : secrets) {
    secret.span = {2 + 2 * secret.span.begin, 2 + 2 * secret.span.end};
    secret.is_utf16 = true;
    secret.context += "utf-16";
  }
  return secrets;
}

}  // namespace

std::string FoundSecret::written(std::string_view other) const {
  std::string text(other);
  if (pem) text = pem->wrapped(other);
  if (spelling == Spelling::percent) text = percent_encode(other);
  if (spelling == Spelling::base64) text = to_base64(lead + text);
  if (!is_utf16) return text;
  std::string wide;
  for (const char c : text) wide.append({c, '\0'});
  return wide;
}

std::vector<FoundSecret> find_secrets(SecretFormat format, std::string_view text) {
  if (format == SecretFormat::opaque) {
    const auto whole = trim(text);
    if (whole.empty()) return {};
    const auto begin = static_cast<std::size_t>(whole.data() - text.data());
    return {{.span = {begin, begin + whole.size()}, .value = Secret(whole), .for_http = false}};
  }
  if (text.starts_with("\xff\xfe")) return find_in_utf16(format, text);
  return SecretFinder(format, text).find();
}

}  // namespace postern::view
