#include "sandbox-glue/secrets/formats.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"

namespace postern::view {
namespace {

constexpr std::size_t longest_value_name = 256;

bool ends_with_any(std::string_view name, std::initializer_list<std::string_view> ends) {
  return std::ranges::any_of(ends, [name](std::string_view end) { return name.ends_with(end); });
}

std::string_view without_backup_marks(std::string_view name) {
  if (name.size() > 2 && name.starts_with('#') && name.ends_with('#')) {
    return name.substr(1, name.size() - 2);
  }
  if (name.ends_with('~')) return name.substr(0, name.size() - 1);
  if (ends_with_any(name, {".bak", ".old", ".orig", ".save", ".backup", ".swp", ".swo"})) {
    return name.substr(0, name.rfind('.'));
  }
  return name;
}

bool is_dotenv_file_name(std::string_view name) {
  // Samples, and programs that read the environment.
  if (ends_with_any(name, {".example", ".sample", ".template", ".dist", ".js", ".mjs", ".cjs",
                           ".ts", ".map", ".py", ".pyc", ".md", ".html"})) {
    return false;
  }
  if (name.starts_with(".env")) {
    const auto rest = name.substr(name.starts_with(".envrc") ? 6 : 4);
    if (rest.empty() || !is_alnum(rest.front()) || is_digit(rest.front())) return true;
  }
  return name.ends_with(".env") || name.contains(".env.") || name.starts_with(".dev.vars") ||
         name == ".flaskenv" || name == ".secrets";
}

bool is_login_json_name(std::string_view stem) {
  // Google names a service account's file after the project and the key's id.
  constexpr std::size_t id_digits = 12;
  const auto id = stem.substr(stem.rfind('-') + 1);
  // Agents' and editors' settings hold the keys of their models and MCP servers.
  constexpr auto settings = std::to_array<std::string_view>(
      {".mcp", "mcp", "mcp_config", "settings", "settings.local", "opencode"});
  return is_among(settings, stem) || stem == "auth" || stem == ".claude" || stem == "key" ||
         stem == "token" ||
         ends_with_any(stem, {"credentials", "creds", "secrets", "-key", "_key"}) ||
         stem.starts_with("client_secret") || stem.contains("-adminsdk-") ||
         (stem.starts_with("service") && stem.contains("ccount")) ||
         (id.size() == id_digits && id.size() < stem.size() &&
          id.find_first_not_of("0123456789abcdef") == id.npos);
}

bool is_line_break(char c) {
  return c == '\n' || c == '\r' || c == '\0';
}

// Whether these words may stand before a variable's name.
bool is_declaration(std::string_view lead) {
  constexpr auto words = std::to_array<std::string_view>(
      {"", "export", "set", "SET", "declare", "typeset", "local", "readonly", "env", "-", "-x"});
  return std::ranges::all_of(split(lead, ' '), [&words](std::string_view word) {
    word.remove_prefix(std::min(word.find_first_not_of("#;\"'"), word.size()));
    return is_among(words, trim(word));
  });
}

class AssignmentReader {
 public:
  explicit AssignmentReader(std::string_view text) : text_(text) {}

  std::vector<NamedValue> read() {
    at_ = text_.size() - without_byte_order_mark(text_).size();
    for (; at_ < text_.size(); at_ = line_end_ + 1) {
      line_end_ = at_;
      while (line_end_ < text_.size() && !is_line_break(text_[line_end_])) ++line_end_;
      if (outer_ && values_[*outer_].span.end < at_) outer_.reset();
      commented_ = false;
      skip(" \t");
      if (rest().starts_with('[')) read_section();
      while (read_assignment()) skip("; \t");
    }
    return std::move(values_);
  }

 private:
  std::string_view rest() const { return text_.substr(at_, line_end_ - at_); }
  void skip(std::string_view marks) {
    at_ += std::min(rest().find_first_not_of(marks), rest().size());
  }

  void read_section() {
    const auto close = rest().rfind(']');
    if (close == std::string_view::npos) return;
    section_ = rest().substr(1, close - 1).substr(0, longest_value_name);
    at_ += close + 1;
  }

  bool read_assignment() {
    skip(" \t");
    commented_ = commented_ || rest().starts_with('#') || rest().starts_with(';');
    const auto head = rest().substr(0, longest_value_name);
    const auto separator = std::min(head.find('='), head.find(": "));
    if (separator == head.npos) return false;
    // The last word, so that `export`, `set` and a comment's mark make no difference.
    auto name = trim(head.substr(0, separator));
    if (name.ends_with('"') || name.ends_with('\'')) name.remove_suffix(1);
    const auto lead = name.substr(0, name.find_last_of(" \t#;\"'") + 1);
    name.remove_prefix(lead.size());
    const bool in_prose = !is_declaration(lead) || (commented_ && head[separator] == ':');
    at_ += separator + 1;
    const bool spaced = rest().starts_with(' ') || rest().starts_with('\t');
    skip(" \t");
    NamedValue value{{at_, at_}, name, section_, 0, commented_, in_prose, outer_};
    if (!(spaced && rest().starts_with('#')) && !read_quoted(value)) read_bare(value);
    if (value.span.end > line_end_) outer_ = values_.size();
    values_.push_back(value);
    return true;
  }

  bool read_quoted(NamedValue& value) {
    if (rest().empty() || !std::string_view("\"'`").contains(rest().front())) return false;
    const char quote = rest().front();
    const std::size_t limit = commented_ || outer_ ? line_end_ : text_.size();
    std::size_t close = at_ + 1;
    while (close < limit && text_[close] != quote) close += text_[close] == '\\' ? 2U : 1U;
    const auto after = text_.substr(std::min(close + 1, text_.size()), 1);
    if (close >= limit ||
        !std::string_view(" \t\r\n#;,").contains(after.empty() ? ' ' : after[0])) {
      return false;
    }
    value.span = {at_ + 1, close};
    value.quote = quote;
    at_ = std::min(close + 1, line_end_);
    return true;
  }

  // A shell's line may go on with another assignment.
  static bool starts_assignment(std::string_view text) {
    if (text.starts_with("export ")) return true;
    const auto end = text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    return end > 1 && end != text.npos && text[end] == '=';
  }

  void read_bare(NamedValue& value) {
    auto bare = rest();
    for (auto gap = bare.find_first_of(" \t"); gap != bare.npos;
         gap = bare.find_first_of(" \t", gap + 1)) {
      const auto next = bare.substr(gap + 1);
      if (!next.starts_with('#') && !starts_assignment(next)) continue;
      bare = bare.substr(0, gap - (bare.substr(0, gap).ends_with(';') ? 1 : 0));
      break;
    }
    at_ += bare.size();
    value.span.end = value.span.begin + trim(bare).size();
  }

  std::string_view text_;
  std::size_t at_ = 0;
  std::size_t line_end_ = 0;
  std::string_view section_;
  bool commented_ = false;
  std::optional<std::size_t> outer_;
  std::vector<NamedValue> values_;
};

// Where the string that opens at `at` closes, or the text's end.
std::size_t closing_quote(std::string_view text, std::size_t at) {
  for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2U : 1U;
  return std::min(at, text.size());
}

std::vector<NamedValue> netrc_values(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  std::vector<NamedValue> values;
  std::string_view machine;
  std::string_view keyword;
  for (auto at = text.find_first_not_of(spaces); at != text.npos;) {
    const bool quoted = text[at] == '"' && !keyword.empty();
    const TextSpan span = quoted
                              ? TextSpan{at + 1, closing_quote(text, at)}
                              : TextSpan{at, std::min(text.find_first_of(spaces, at), text.size())};
    const auto word = span.in(text);
    if (keyword == "machine") machine = word.substr(0, longest_value_name);
    if (keyword == "password") values.push_back({span, keyword, machine, quoted ? '"' : '\0'});
    if (keyword.empty() && word == "default") machine = {};
    const auto bare = without_byte_order_mark(word).substr(word.starts_with('#') ? 1 : 0);
    const bool takes_value = bare == "machine" || bare == "login" || bare == "password";
    keyword = keyword.empty() && takes_value ? bare : std::string_view();
    at = text.find_first_not_of(spaces, span.end + 1);
  }
  return values;
}

std::vector<NamedValue> pgpass_values(std::string_view text) {
  std::vector<NamedValue> values;
  for (const auto raw : split(text, '\n')) {
    const auto line = trim(raw);
    auto password = line;
    for (int field = 0; field < 4; ++field) password = split_once(password, ':').second;
    if (password.empty()) continue;
    const auto begin = static_cast<std::size_t>(password.data() - text.data());
    values.push_back({{begin, begin + password.size()}, "password", split_once(line, ':').first});
  }
  return values;
}

bool is_option(std::string_view word) {
  return word.size() > 2 && word.starts_with("--") && is_alnum(word[2]);
}

// Each string, under the last name before it, or under its option in a list of arguments.
std::vector<NamedValue> json_values(std::string_view text) {
  std::vector<NamedValue> values;
  std::string_view name;
  std::string_view option;
  for (auto at = text.find('"'); at != text.npos;) {
    const TextSpan span{at + 1, closing_quote(text, at)};
    const auto next = text.find_first_not_of(" \t\r\n", span.end + 1);
    if (next != text.npos && text[next] == ':') {
      name = span.in(text).substr(0, longest_value_name);
      option = {};
    } else if (const auto word = span.in(text); !is_option(word)) {
      values.push_back({span, option.empty() ? name : option, {}, '"'});
      option = {};
    } else if (const auto equals = word.find('='); equals < longest_value_name) {
      values.push_back({{span.begin + equals + 1, span.end}, word.substr(2, equals - 2), {}, '"'});
      option = {};
    } else {
      values.push_back({span, name, {}, '"'});
      option = word.substr(2, longest_value_name);
    }
    at = text.find('"', span.end + 1);
  }
  return values;
}

}  // namespace

std::optional<SecretFormat> secret_format_of(std::string_view file_name) {
  using enum SecretFormat;
  static constexpr auto by_name =
      std::to_array<std::pair<std::string_view, SecretFormat>>({{".npmrc", npmrc},
                                                                {".pypirc", pypirc},
                                                                {".netrc", netrc},
                                                                {"_netrc", netrc},
                                                                {".pgpass", pgpass},
                                                                {".git-credentials", text},
                                                                {".gitconfig", git_config},
                                                                {".yarnrc.yml", settings},
                                                                {"pip.conf", settings},
                                                                {"credentials", settings},
                                                                {"credentials.toml", settings},
                                                                {"secrets.toml", settings},
                                                                {"hosts.yml", settings},
                                                                {"kubeconfig", settings},
                                                                {"master.key", opaque}});
  const auto name = without_backup_marks(file_name);
  for (const auto& [known, format] : by_name) {
    if (name == known) return format;
  }
  if (name.ends_with(".json") && is_login_json_name(name.substr(0, name.size() - 5))) return json;
  if (name.ends_with(".tfstate")) return json;
  if (name.ends_with(".tfvars")) return settings;
  if (ends_with_any(name, {".p12", ".pfx"})) return opaque;
  if (ends_with_any(name, {".pem", ".key", ".p8"}) ||
      (!name.contains('.') &&
       (name.starts_with("id_") || ends_with_any(name, {"_rsa", "_ed25519", "_key"})))) {
    return text;
  }
  const bool may_be_dotenv = name.contains("env") || name.starts_with('.');
  if (may_be_dotenv && is_dotenv_file_name(name)) return name.ends_with(".json") ? json : dotenv;
  return std::nullopt;
}

std::vector<NamedValue> named_values(SecretFormat format, std::string_view text) {
  if (format == SecretFormat::text || format == SecretFormat::opaque) return {};
  if (format == SecretFormat::netrc) return netrc_values(text);
  if (format == SecretFormat::pgpass) return pgpass_values(text);
  if (format == SecretFormat::json) return json_values(text);
  return AssignmentReader(text).read();
}

std::string text_of(const NamedValue& value, std::string_view text) {
  const auto raw = value.span.in(text);
  if (value.quote != '"') return std::string(raw);
  std::string plain;
  for (std::size_t at = 0; at < raw.size(); ++at) {
    if (raw[at] == '\\' && at + 1 < raw.size() &&
        std::string_view("\"\\/$").contains(raw[at + 1])) {
      ++at;
    }
    plain += raw[at];
  }
  return plain;
}

}  // namespace postern::view
