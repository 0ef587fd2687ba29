#include "sandbox-glue/workspace/git_config.hpp"

#include "proxy/core/text.hpp"

namespace postern::view {
namespace {

class GitConfigReader {
 public:
  explicit GitConfigReader(std::string_view text) : text_(text) {
    if (text.starts_with("\xEF\xBB\xBF")) position_ = 3;
  }

  std::optional<std::vector<GitSetting>> read() {
    std::vector<GitSetting> settings;
    GitSetting header;
    while (position_ < text_.size()) {
      const char c = peek();
      if (is_blank(c) || c == '\n') {
        take();
      } else if (c == '#' || c == ';') {
        skip_line();
      } else if (c == '[') {
        if (!read_header(header)) return std::nullopt;
      } else {
        settings.push_back(header);
        if (header.section.empty() || !read_setting(settings.back())) return std::nullopt;
      }
    }
    return settings;
  }

 private:
  static bool is_blank(char c) { return c == ' ' || c == '\t'; }

  bool at_crlf() const { return text_.substr(position_).starts_with("\r\n"); }
  // The end of the text reads as the end of a line.
  char peek() const { return position_ == text_.size() || at_crlf() ? '\n' : text_[position_]; }
  char take() {
    const char c = peek();
    if (at_crlf()) ++position_;
    if (position_ < text_.size()) ++position_;
    return c;
  }
  void skip_line() {
    while (peek() != '\n') take();
  }
  void skip_blanks() {
    while (is_blank(peek())) take();
  }
  std::string read_word() {
    std::string word;
    while (is_alnum(peek()) || peek() == '-') word.push_back(to_lower(take()));
    return word;
  }

  bool read_header(GitSetting& header) {
    // Every setting has a copy of its header.
    constexpr std::size_t longest_header = 1024;
    const auto start = position_;
    take();
    header = {.section = read_word()};
    if (peek() == '.') {
      take();
      header.subsection = read_word();
      while (peek() == '.') {
        header.subsection->push_back(take());
        header.subsection->append(read_word());
      }
    } else if (is_blank(peek())) {
      skip_blanks();
      if (take() != '"') return false;
      header.subsection.emplace();
      for (char c = take(); c != '"'; c = take()) {
        if (c == '\\') c = take();
        if (c == '\n') return false;
        header.subsection->push_back(c);
      }
    }
    return take() == ']' && !header.section.empty() && position_ - start <= longest_header;
  }

  bool read_setting(GitSetting& setting) {
    setting.begin = position_;
    setting.key = read_word();
    if (setting.key.empty() || is_digit(setting.key[0]) || setting.key[0] == '-') return false;
    skip_blanks();
    if (peek() != '\n' && (take() != '=' || !read_value(setting.value.emplace()))) return false;
    setting.end = position_;
    return true;
  }

  bool read_value(std::string& value) {
    bool quoted = false;
    std::string blanks;
    while (peek() != '\n') {
      const char c = take();
      if (!quoted && is_blank(c)) {
        if (!value.empty()) blanks.push_back(c);
      } else if (!quoted && (c == '#' || c == ';')) {
        skip_line();
      } else {
        value += blanks;
        blanks.clear();
        if (c == '"') {
          quoted = !quoted;
        } else if (c != '\\') {
          value.push_back(c);
        } else if (!read_escape(value)) {
          return false;
        }
      }
    }
    return !quoted;
  }

  bool read_escape(std::string& value) {
    const char c = take();
    if (c == '\n') return true;
    const auto index = std::string_view("ntb\\\"").find(c);
    if (index == std::string_view::npos) return false;
    value.push_back("\n\t\b\\\""[index]);
    return true;
  }

  std::string_view text_;
  std::size_t position_ = 0;
};

std::string git_quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') quoted.push_back('\\');
    quoted.push_back(c == '\n' ? 'n' : c);
  }
  return quoted + '"';
}

}  // namespace

std::string GitSetting::name() const {
  return section + (subsection ? "." + *subsection + "." : ".") + key;
}

std::string GitSetting::pattern() const {
  return section + (subsection ? ".*." : ".") + key;
}

std::string GitSetting::header() const {
  return "[" + section + (subsection ? " " + git_quoted(*subsection) : "") + "]";
}

std::string GitSetting::to_line() const {
  if (!value) return key;
  return key + " = " + (is_alnum_or("%*+-./:=@_~", *value) ? *value : git_quoted(*value));
}

std::string GitSetting::to_text() const {
  return header() + "\n\t" + to_line() + "\n";
}

std::optional<std::vector<GitSetting>> parse_git_config(std::string_view text) {
  // Git cuts a name short at a NUL, and takes a lone CR for a blank.
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\0' || (text[i] == '\r' && !text.substr(i).starts_with("\r\n"))) {
      return std::nullopt;
    }
  }
  return GitConfigReader(text).read();
}

std::vector<GitSetting> read_git_config(const Path& file) {
  return parse_git_config(small_file(file)).value_or(std::vector<GitSetting>());
}

}  // namespace postern::view
