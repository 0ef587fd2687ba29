#include "app/config/yaml.hpp"

#include <iconv.h>

#include <algorithm>
#include <cstdint>
#include <istream>
#include <map>
#include <optional>
#include <streambuf>

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include "proxy/core/text.hpp"

namespace postern {
namespace {

using YamlKind = YamlNode::Kind;

constexpr std::size_t max_yaml_depth = 32;
constexpr std::size_t max_yaml_marks_ahead = 100'000;
constexpr int max_yaml_documents = 8;
// A private-use character takes the place of a leading `*` while the library reads the text.
constexpr std::string_view star_stand_in = "\xee\x80\x80";

std::string with_stars_hidden(std::string_view text) {
  std::string hidden;
  hidden.reserve(text.size());
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool starts_value = at == 0 || std::string_view(" \t\n[{,").contains(text[at - 1]);
    if (text[at] == '*' && starts_value && at + 1 < text.size() &&
        std::string_view(".*/").contains(text[at + 1])) {
      hidden += star_stand_in;
    } else {
      hidden += text[at];
    }
  }
  return hidden;
}

// The library holds back all that follows a bracket which could begin a key. None can after `---`,
// so with that it reads JSON as it goes.
std::string with_start_marked(std::string text) {
  const auto first = text.find_first_not_of(" \n");
  if (first != std::string::npos && text[first] == '{')
    text.insert(text.rfind('\n', first) + 1, "--- ");
  return text;
}

[[noreturn]] void stop_yaml(int line, const std::string& message) {
  YAML::Mark mark;
  mark.line = line - 1;
  throw YAML::RepresentationException(mark, message);
}

// Hands the text to the library in pieces. Each mark that the library has read and not yet reported
// costs it hundreds of bytes, so this stops it from reading far ahead.
class YamlFeed final : public std::streambuf {
 public:
  explicit YamlFeed(std::string text) : text_(std::move(text)) {}

  void note_progress(int line) {
    marks_ahead_ = 0;
    line_ = line;
  }

 protected:
  int_type underflow() override {
    const auto piece = std::string_view(text_).substr(given_, 4096);
    if (piece.empty()) return traits_type::eof();
    for (const char c : piece) {
      if (std::string_view("[]{},:?&*!\"'").contains(c)) ++marks_ahead_;
    }
    if (marks_ahead_ > max_yaml_marks_ahead) {
      stop_yaml(line_,
                "what starts here is too long or too deeply nested for brackets; write each item "
                "on a `- ` line");
    }
    char* start = &text_[given_];
    given_ += piece.size();
    setg(text_.data(), start, text_.data() + given_);
    return traits_type::to_int_type(*start);
  }

 private:
  std::string text_;
  std::size_t given_ = 0;
  std::size_t marks_ahead_ = 0;
  int line_ = 1;
};

// Builds the tree from the library's events, and throws as the library does.
class YamlTreeBuilder final : public YAML::EventHandler {
 public:
  YamlTreeBuilder(YamlFeed& feed, bool stars_hidden, std::size_t most_bytes)
      : feed_(feed), stars_hidden_(stars_hidden), most_bytes_(most_bytes) {}

  YamlNode take_root() { return std::move(root_); }
  int last_line() const { return last_line_; }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override { anchors_.clear(); }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add({.line = mark.line + 1}, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) stop_yaml(mark.line + 1, "an alias stands inside its own anchor");
    charge(found->second, open_.size());
    add(found->second, YAML::NullAnchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    check_tag(mark, tag);
    add({.kind = YamlKind::scalar,
         .line = mark.line + 1,
         .text = stars_hidden_ ? replace_all(value, star_stand_in, "*") : value,
         .quoted = tag != "?"},
        anchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(YamlKind::list, mark, tag, anchor);
  }
  void OnSequenceEnd() override { close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(YamlKind::map, mark, tag, anchor);
  }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    YamlNode node;
    YAML::anchor_t anchor;
    std::optional<YamlNode> key;  // waits for its value
    std::map<std::string, int> key_lines;
    std::vector<YamlNode> merged;
  };

  static void check_tag(const YAML::Mark& mark, const std::string& tag) {
    if (tag.empty() || tag == "?" || tag == "!" || tag.starts_with("tag:yaml.org,")) return;
    stop_yaml(mark.line + 1,
              fmt::format("'{}' is a YAML tag, and Postern has none; remove it, or put "
                          "the value in quotes",
                          printable(tag, 80)));
  }

  // Aliases of aliases can make a small file enormous.
  void charge(const YamlNode& copied, std::size_t depth) {
    bytes_ += sizeof(YamlNode) + copied.text.size() + copied.key.size();
    if (bytes_ > most_bytes_ || depth > max_yaml_depth) {
      stop_yaml(copied.line, "the aliases expand to too much; write the values out");
    }
    for (const auto& child : copied.children) charge(child, depth + 1);
  }

  void open(YamlKind kind, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor) {
    check_tag(mark, tag);
    if (open_.size() >= max_yaml_depth) stop_yaml(mark.line + 1, "this is nested too deeply");
    open_.push_back({{.kind = kind, .line = mark.line + 1}, anchor});
  }

  void close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    for (auto& other : done.merged) {
      if (other.kind != YamlKind::map) stop_yaml(other.line, "`<<` takes the alias of a map");
      for (auto& entry : other.children) {
        if (done.key_lines.emplace(entry.key, entry.key_line).second) {
          done.node.children.push_back(std::move(entry));
        }
      }
    }
    add(std::move(done.node), done.anchor);
  }

  void add(YamlNode node, YAML::anchor_t anchor) {
    last_line_ = std::max(last_line_, node.line);
    feed_.note_progress(last_line_);
    if (anchor != YAML::NullAnchor) {
      charge(node, open_.size());
      anchors_[anchor] = node;
    }
    // A key's own node is not kept.
    if (open_.empty() || open_.back().node.kind == YamlKind::list || open_.back().key) {
      bytes_ += sizeof(YamlNode);
      if (bytes_ > most_bytes_)
        stop_yaml(node.line, "there are too many values by here; use fewer");
    }
    if (open_.empty()) {
      add_document(std::move(node));
    } else if (Open& parent = open_.back(); parent.node.kind == YamlKind::list) {
      parent.node.children.push_back(std::move(node));
    } else if (parent.key) {
      add_value(parent, std::move(node));
    } else {
      add_key(parent, std::move(node));
    }
  }

  void add_document(YamlNode node) {
    if (node.kind == YamlKind::empty) return;
    if (root_.kind != YamlKind::empty) {
      stop_yaml(node.line, "a second document starts here; remove the `---` or the stray text");
    }
    root_ = std::move(node);
  }

  static void add_key(Open& parent, YamlNode key) {
    if (key.kind != YamlKind::scalar) {
      stop_yaml(key.line,
                "a key must be a word; put a value that has brackets or braces in quotes");
    }
    if (const auto [first, added] = parent.key_lines.emplace(key.text, key.line); !added) {
      stop_yaml(key.line, fmt::format("the key '{}' is given twice, first on line {}; join the two",
                                      printable(key.text, 80), first->second));
    }
    parent.key = std::move(key);
  }

  static void add_value(Open& parent, YamlNode value) {
    value.key = std::move(parent.key->text);
    value.key_line = parent.key->line;
    parent.key.reset();
    if (value.kind == YamlKind::empty) value.line = value.key_line;
    if (value.key == "<<" && value.kind == YamlKind::list) {
      parent.merged = std::move(value.children);
    } else if (value.key == "<<") {
      parent.merged.push_back(std::move(value));
    } else {
      if (value.kind == YamlKind::list) {
        for (auto& item : value.children) item.key = value.key.substr(0, 80);
      }
      parent.node.children.push_back(std::move(value));
    }
  }

  YamlFeed& feed_;
  bool stars_hidden_;
  std::size_t most_bytes_;
  int last_line_ = 1;
  YamlNode root_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, YamlNode> anchors_;
  std::size_t bytes_ = 0;
};

int line_at(std::string_view text, std::size_t offset) {
  return static_cast<int>(std::ranges::count(text.substr(0, offset), '\n')) + 1;
}

std::string_view syntax_advice(std::string_view cause, std::string_view line,
                               std::string_view above) {
  if (line.substr(0, line.find_first_not_of(" \t")).contains('\t')) {
    return "indent with spaces, not tabs";
  }
  if (cause.contains("map value") && trim(above).starts_with("- ") && !above.contains(": ")) {
    return "a rule with more keys starts with `- host: `; add that on the line above";
  }
  if (cause.contains("alias") || cause.contains("anchor")) {
    return "put a value that starts with `*` or `&` in quotes";
  }
  if (line.contains("]:")) return "put an IPv6 address in quotes, as in \"[::1]:8080\"";
  if (cause.contains("flow")) {
    return "close the `[` or `{` on this line or above it, and put commas between its items";
  }
  if (cause.contains("escape")) return "write a backslash as \\\\, or use single quotes";
  if (line.starts_with("```")) return "remove the lines of backticks around the config";
  return "check the indentation here and on the line above, and that a space follows each `:` "
         "and `-`";
}

}  // namespace

std::string as_utf8(std::string_view text) {
  text = without_byte_order_mark(text);
  std::string given(text);
  if (!text.starts_with("\xff\xfe") && !text.starts_with("\xfe\xff")) return given;
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return given;
  std::string converted(given.size() * 2, '\0');
  char* from = given.data();
  char* to = converted.data();
  std::size_t unread = given.size();
  std::size_t room = converted.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  converted.resize(converted.size() - room);
  return unread == 0 ? converted : given;
}

const YamlNode* YamlNode::find(std::string_view name) const {
  if (kind != Kind::map) return nullptr;
  const auto found = std::ranges::find(children, name, &YamlNode::key);
  return found == children.end() ? nullptr : &*found;
}

YamlNode* YamlNode::find(std::string_view name) {
  if (kind != Kind::map) return nullptr;
  const auto found = std::ranges::find(children, name, &YamlNode::key);
  return found == children.end() ? nullptr : &*found;
}

std::expected<YamlNode, YamlError> parse_yaml(std::string_view text, std::size_t most_bytes) {
  const auto source = replace_all(replace_all(as_utf8(text), "\r\n", "\n"), "\r", "\n");
  // The library takes some control characters for the end of the input.
  const auto control = std::ranges::find_if(
      source, [](unsigned char c) { return c < ' ' && c != '\n' && c != '\t'; });
  if (control != source.end()) {
    return std::unexpected(YamlError{
        line_at(source, static_cast<std::size_t>(control - source.begin())),
        fmt::format("there is a control character, {}; remove it", printable({&*control, 1}))});
  }
  const bool hide_stars =
      !source.contains(star_stand_in) && !source.contains("\\ue000") && !source.contains("\\uE000");
  // The library lets an unclosed quotation swallow the rest of a text that ends in a line end.
  YamlFeed feed(with_start_marked(hide_stars ? with_stars_hidden(source) : source) +
                (source.ends_with('\n') ? "#" : "\n#"));
  std::istream stream(&feed);
  YamlTreeBuilder builder(feed, hide_stars, most_bytes);
  try {
    YAML::Parser parser(stream);
    // The library finds empty documents without end in a stray comma.
    for (int documents = 0; parser.HandleNextDocument(builder); ++documents) {
      if (documents == max_yaml_documents) {
        return std::unexpected(YamlError{1, "not valid YAML; look for a stray comma or `---`"});
      }
    }
  } catch (const YAML::RepresentationException& error) {
    return std::unexpected(YamlError{error.mark.line + 1, error.msg});
  } catch (const YAML::Exception& error) {
    if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) {
      return std::unexpected(YamlError{
          builder.last_line(), "a quotation on this line or soon after is never closed; close it"});
    }
    // One that follows a colon makes the library stumble some lines later.
    if (const auto space = source.find("\xc2\xa0"); space != std::string::npos) {
      if (const int line = line_at(source, space); line <= error.mark.line + 1) {
        return std::unexpected(YamlError{
            line, fmt::format("there is a no-break space here, and the YAML fails on line {}; "
                              "replace it with an ordinary space",
                              error.mark.line + 1)});
      }
    }
    const auto lines = split(source, '\n');
    const auto index =
        std::min(static_cast<std::size_t>(std::max(error.mark.line, 0)), lines.size() - 1);
    return std::unexpected(YamlError{
        static_cast<int>(index) + 1,
        fmt::format("not valid YAML ({}); {}", printable(error.msg),
                    syntax_advice(error.msg, lines[index], index == 0 ? "" : lines[index - 1]))});
  }
  return builder.take_root();
}

}  // namespace postern
