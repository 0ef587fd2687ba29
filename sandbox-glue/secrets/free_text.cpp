#include "sandbox-glue/secrets/free_text.hpp"

#include <algorithm>
#include <iterator>

#include "proxy/core/names/url.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/secrets/guess.hpp"

namespace postern::view {
namespace {

constexpr std::size_t shortest_free_password = 6;
constexpr std::size_t shortest_free_key = 16;
constexpr std::size_t longest_free_value = 4096;
constexpr std::size_t longest_free_lead = 256;
constexpr std::string_view ends_of_free_values = " \t\r\n\"'`\\<>()|;";

bool is_free_word_character(char c) {
  return is_alnum(c) || c == '-' || c == '_' || c == '.' || c == '+' || c == '/' || c == '~';
}

// What stands before a value on its line: `X-Api-Key` and `: `, or `--token` and `", "`.
struct FreeLead {
  std::string_view before;
  std::string_view name;
  std::string_view gap;

  explicit FreeLead(std::string_view text) {
    text.remove_prefix(text.size() - std::min(text.size(), longest_free_lead));
    const auto name_end = text.find_last_not_of(" \t\"'`\\:=,(*") + 1;
    auto name_begin = name_end;
    while (name_begin > 0 && (is_alnum_or("-_", text.substr(name_begin - 1, 1)))) --name_begin;
    before = text.substr(0, name_begin);
    name = text.substr(name_begin, name_end - name_begin);
    gap = text.substr(name_end);
  }

  // The value is only the next argument or item, as in `isinstance(key, Ed448Key)`.
  bool is_unrelated() const {
    if (gap.find_first_of("(,") == gap.npos) return false;
    const bool is_label = name.find_first_of("-_") != name.npos || to_upper(name) == name;
    return !(gap.ends_with('"') || gap.ends_with('\'')) || (gap.contains(',') && !is_label);
  }

  bool is_curls_login() const {
    const auto option = gap == ":" ? FreeLead(before).name : name;
    return (option == "-u" || option == "--user") && before.contains("curl ");
  }
};

class FreeTextReader {
 public:
  explicit FreeTextReader(std::string_view text) : text_(text) {}

  std::vector<FoundSecret> in_urls() {
    for (auto at = text_.find("://"); at != text_.npos;) {
      std::size_t begin = at;
      while (begin > 0 && is_alnum(text_[begin - 1])) --begin;
      const auto url = value_from(begin);
      look_at_url(url, begin);
      at = text_.find("://", std::max(at + 1, begin + url.size()));
    }
    return std::exchange(found_, {});
  }

  std::vector<FoundSecret> after_names() {
    for (std::size_t at = 0; at < text_.size(); ++at) {
      if (!is_free_word_character(text_[at])) continue;
      // As in `${TOKEN:-value}`.
      const bool is_default = at > 0 && text_[at - 1] == ':' && text_[at] == '-';
      std::size_t end = at;
      while (end < text_.size() && is_free_word_character(text_[end])) ++end;
      if (end - at >= shortest_free_password) {
        end = look_at_word(text_.substr(0, at), {at + (is_default ? 1 : 0), end});
      }
      at = end;
    }
    return std::exchange(found_, {});
  }

 private:
  std::string_view value_from(std::size_t begin) const {
    const auto rest = text_.substr(begin, longest_free_value);
    return rest.substr(0, rest.find_first_of(ends_of_free_values));
  }

  void look_at_url(std::string_view text, std::size_t begin) {
    std::vector<FoundSecret> secrets;
    if (text.find_first_of("@?") != text.npos) secrets = find_secrets(SecretFormat::text, text);
    const Url url = Url::split(text);
    std::erase_if(secrets, [&](const FoundSecret& secret) {
      const auto value = secret.span.in(text);
      if (value.find_first_of("${}[]*") != value.npos) return true;
      return !looks_like_key(value) && (value.size() < shortest_free_password ||
                                        !secret.query.empty() || is_loopback_host(secret.host));
    });
    // A webhook's, a bot's or an MCP server's path is its key.
    const auto last = url.path.substr(url.path.rfind('/') + 1);
    const bool is_hook = url.authority.starts_with("hook") || url.path.contains("hook/") ||
                         url.path.contains("hooks/") || last == "mcp" || last == "sse";
    for (auto segment : split(url.path, '/')) {
      const bool is_bot = segment.starts_with("bot") && segment.contains(':');
      const auto key = is_bot ? split_once(segment, ':').second : segment;
      if (!(is_hook || is_bot) || !is_alnum_or("-_", key) || !looks_like_key(key)) continue;
      const auto at = static_cast<std::size_t>(key.data() - text.data());
      add_other_secrets(secrets,
                        {{.span = {at, at + key.size()}, .value = Secret(key), .for_http = false}});
    }
    for (FoundSecret& secret : secrets) {
      secret.span = {begin + secret.span.begin, begin + secret.span.end};
      found_.push_back(std::move(secret));
    }
  }

  // Gives where to go on.
  std::size_t look_at_word(std::string_view before, TextSpan word) {
    const FreeLead lead(before);
    if (lead.name.empty() || lead.gap.empty() || lead.is_unrelated()) return word.end;
    const bool is_login = lead.is_curls_login();
    if ((is_login && lead.gap == ":") || names_password(lead.name)) {
      const auto value = value_from(word.begin);
      const TextSpan whole{word.begin, word.begin + value.size()};
      if (is_password(lead, whole, is_login)) return add(whole, lead);
    }
    if (word.end - word.begin + 2 < shortest_free_key && lead.name != "Basic") return word.end;
    TextSpan span = word;
    while (span.end > span.begin && text_[span.end - 1] == '.') --span.end;
    // Base64's padding, unless this is the name of the next value.
    const auto padded = std::min(text_.find_first_not_of('=', span.end), text_.size());
    if (padded - span.end <= 2 && value_from(padded).empty()) span.end = padded;
    const auto value = span.in(text_);
    if (lead.name == "Basic" && value.size() % 4 == 0) return add_pair(span, lead);
    if (!looks_like_key(value) || text_.substr(span.end).starts_with('(') ||
        !(is_login || is_secret_by_name(lead.name, value))) {
      return word.end;
    }
    return add(span, lead);
  }

  static bool names_password(std::string_view name) {
    const auto ends_in = [name](std::string_view end) {
      return name.size() >= end.size() &&
             equals_ignoring_case(name.substr(name.size() - end.size()), end);
    };
    return ends_in("password") || ends_in("passwd");
  }

  // One that a person chose looks like anything, so it must stand where no code can.
  bool is_password(const FreeLead& lead, TextSpan span, bool is_login) const {
    const auto value = span.in(text_);
    const auto next = text_.substr(span.end, 1);
    if (value.find_first_of("${}[],") != value.npos || next == "(" || is_harmless_value(value)) {
      return false;
    }
    const bool has_digit = std::ranges::any_of(value, is_digit);
    if (!has_digit && to_lower(value).contains("pass")) return false;
    const bool is_shells = lead.name.starts_with("--") || to_upper(lead.name) == lead.name;
    if (is_login || (is_shells && lead.gap.starts_with('=') && !lead.gap.contains(' ')))
      return true;
    const bool is_quoted = (next == "\"" || next == "'") && lead.gap.ends_with(next);
    const bool is_yamls = lead.gap == ": " && (next == "\n" || next == "\r");
    const bool is_assigned =
        lead.gap.find_first_of(":=") != lead.gap.npos && !lead.gap.contains(',');
    return has_digit && ((is_quoted && is_assigned) || is_yamls || lead.name.starts_with("--"));
  }

  std::size_t add(TextSpan span, const FreeLead& lead) {
    FoundSecret secret{.span = span, .value = Secret(span.in(text_))};
    secret.name = lead.name.substr(std::min(lead.name.find_first_not_of('-'), lead.name.size()));
    if (equals_ignoring_case(secret.name, "bearer")) secret.name = "Authorization";
    if (lead.gap.contains(':') && secret.name.contains('-')) secret.header = secret.name;
    found_.push_back(std::move(secret));
    return span.end;
  }

  std::size_t add_pair(TextSpan span, const FreeLead& lead) {
    const std::string line = "token=Basic " + std::string(span.in(text_));
    auto pairs = find_secrets(SecretFormat::dotenv, line);
    const bool is_pair = !pairs.empty() && pairs.front().spelling == FoundSecret::Spelling::base64;
    if (is_pair && equals_ignoring_case(FreeLead(lead.before).name, "authorization")) {
      pairs.front().span = span;
      found_.push_back(std::move(pairs.front()));
    } else if (looks_like_key(span.in(text_))) {
      add(span, lead);
    }
    return span.end;
  }

  std::string_view text_;
  std::vector<FoundSecret> found_;
};

}  // namespace

bool looks_like_key(std::string_view value) {
  if (!looks_random(value) || is_harmless_value(value)) return false;
  // A member's or a file's name, unless a part is a key by itself, as in a JWT.
  if (value.contains('.')) {
    return !value.contains('/') && std::ranges::any_of(split(value, '.'), [](auto part) {
      return std::ranges::count(part, '_') <= std::ssize(part) / 10 && looks_like_key(part);
    });
  }
  const auto share = [value](char first, char last) {
    const auto is_it = [first, last](char c) { return c >= first && c <= last; };
    return static_cast<std::size_t>(std::ranges::count_if(value, is_it));
  };
  if (is_alnum_or("", value) && (share('A', 'Z') == 0 || share('a', 'z') == 0)) return true;
  const std::size_t quarter = value.size() / 4;
  return share('0', '9') >= 3 || (share('A', 'Z') > quarter && share('a', 'z') > quarter);
}

std::vector<FoundSecret> secrets_in_free_text(std::string_view text) {
  FreeTextReader reader(text);
  auto secrets = reader.in_urls();
  add_other_secrets(secrets, reader.after_names());
  return secrets;
}

void add_other_secrets(std::vector<FoundSecret>& secrets, std::vector<FoundSecret> others) {
  const auto end_of = [](const FoundSecret& secret) { return secret.span.end; };
  std::erase_if(others, [&](const FoundSecret& other) {
    const auto next = std::ranges::upper_bound(secrets, other.span.begin, {}, end_of);
    return next != secrets.end() && next->span.begin < other.span.end;
  });
  std::ranges::move(others, std::back_inserter(secrets));
  std::ranges::sort(secrets, {}, end_of);
}

}  // namespace postern::view
