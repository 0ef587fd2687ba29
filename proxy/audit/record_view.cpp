#include "proxy/audit/record_view.hpp"

#include <algorithm>

#include "proxy/core/json.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// Cuts a line into JSON tokens. Each `take` gives an empty view for what is not well-formed.
class LineScanner {
 public:
  explicit LineScanner(std::string_view line) : rest_(line) {}

  bool skip(char expected) {
    skip_blanks();
    if (!rest_.starts_with(expected)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  bool at_end() {
    skip_blanks();
    return rest_.empty();
  }

  std::string_view take_string() {
    skip_blanks();
    if (!rest_.starts_with('"')) return {};
    bool plain = true;
    const char* const end = rest_.data() + rest_.size();
    for (const char* at = rest_.data() + 1; at < end; ++at) {
      const auto c = static_cast<unsigned char>(*at);
      if (c == '"') return take(static_cast<std::size_t>(at - rest_.data()) + 1, plain);
      if (c < ' ' || c >= 0x80 || c == '\\') plain = false;
      if (c == '\\' && at + 1 < end) ++at;
    }
    return {};
  }

  std::string_view take_value() {
    skip_blanks();
    if (rest_.starts_with('"')) return take_string();
    if (rest_.starts_with('{') || rest_.starts_with('[')) return take_nested();
    const auto word = rest_.substr(0, rest_.find_first_of(",} "));
    const bool is_count = std::ranges::all_of(word, is_digit) && !word.starts_with('0');
    return take(word.size(), is_count || word == "0" || word == "true" || word == "false");
  }

 private:
  void skip_blanks() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  }

  // The real parser judges all but the plainest tokens.
  std::string_view take(std::size_t size, bool known_good) {
    const auto token = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return known_good || parse_json(token) ? token : std::string_view();
  }

  std::string_view take_nested() {
    int depth = 0;
    bool quoted = false;
    for (std::size_t at = 0; at < rest_.size(); ++at) {
      const char c = rest_[at];
      if (c == '\\') ++at;
      if (c == '"') quoted = !quoted;
      if (quoted) continue;
      if (c == '{' || c == '[') ++depth;
      if ((c == '}' || c == ']') && --depth == 0) return take(at + 1, false);
    }
    return {};
  }

  std::string_view rest_;
};

std::string_view without_quotes(std::string_view json) {
  return json.starts_with('"') ? json.substr(1, json.size() - 2) : std::string_view();
}

// Takes `before` and a number of two digits, at most `most`.
std::optional<int> take_time_part(std::string_view& text, std::string_view before, int most) {
  const auto at = before.size();
  if (!text.starts_with(before) || text.size() < at + 2) return std::nullopt;
  if (!is_digit(text[at]) || !is_digit(text[at + 1])) return std::nullopt;
  const int value = ((text[at] - '0') * 10) + (text[at + 1] - '0');
  if (value > most) return std::nullopt;
  text.remove_prefix(at + 2);
  return value;
}

std::optional<std::chrono::minutes> take_hours_and_minutes(std::string_view& text) {
  const auto hours = take_time_part(text, text.substr(0, 1), 23);
  const auto minutes = take_time_part(text, ":", 59);
  if (!hours || !minutes) return std::nullopt;
  return std::chrono::hours(*hours) + std::chrono::minutes(*minutes);
}

}  // namespace

bool RecordView::parse(std::string_view line) {
  line_ = line;
  members_.clear();
  LineScanner scanner(line);
  if (!scanner.skip('{')) return false;
  do {
    const auto key = scanner.take_string();
    if (key.empty() || !scanner.skip(':')) return false;
    const auto value = scanner.take_value();
    if (value.empty()) return false;
    members_.push_back({without_quotes(key), value});
  } while (scanner.skip(','));
  if (!scanner.skip('}') || !scanner.at_end()) return false;
  const auto time = parse_audit_time(without_quotes(json("time")));
  time_ = time.value_or(WallTime());
  event_ = without_quotes(json("event"));
  return time && !event_.empty();
}

std::string_view RecordView::json(std::string_view key) const {
  for (const Member& member : members_) {
    if (member.key == key) return member.json;
  }
  return {};
}

std::string RecordView::text_of_json(std::string_view json) {
  const auto inner = without_quotes(json);
  if (!inner.contains('\\')) return std::string(inner);
  const auto parsed = parse_json(json);
  return parsed ? std::string(parsed->get_string().subview()) : std::string();
}

std::uint64_t RecordView::number(std::string_view key) const {
  return parse_integer<std::uint64_t>(json(key)).value_or(0);
}

std::map<std::string, std::string> RecordView::object(std::string_view key) const {
  using Members = std::map<std::string, std::string>;
  const auto parsed = parse_json(json(key));
  return parsed ? from_json<Members>(*parsed).value_or(Members()) : Members();
}

std::optional<WallTime> parse_audit_time(std::string_view text) {
  const auto century = take_time_part(text, "", 99);
  const auto year = take_time_part(text, "", 99);
  const auto month = take_time_part(text, "-", 12);
  const auto day = take_time_part(text, "-", 31);
  if (!century || !year || !month || !day) return std::nullopt;
  const auto date = std::chrono::year((*century * 100) + *year) / *month / *day;
  if (!date.ok()) return std::nullopt;
  WallTime time = std::chrono::sys_days(date);
  if (text.empty()) return time;

  if (text.front() != 'T' && text.front() != ' ') return std::nullopt;
  const auto clock = take_hours_and_minutes(text);
  if (!clock) return std::nullopt;
  time += *clock + std::chrono::seconds(take_time_part(text, ":", 60).value_or(0));
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    for (int weight = 100; !text.empty() && is_digit(text.front()); weight /= 10) {
      time += std::chrono::milliseconds(weight) * (text.front() - '0');
      text.remove_prefix(1);
    }
  }
  if (text.empty() || text == "Z") return time;
  const char sign = text.front();
  const auto offset = take_hours_and_minutes(text);
  if (!offset || !text.empty() || (sign != '+' && sign != '-')) return std::nullopt;
  return sign == '+' ? time - *offset : time + *offset;
}

}  // namespace postern
