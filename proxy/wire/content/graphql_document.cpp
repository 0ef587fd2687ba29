// Parses an executable document. Where servers' lexers are known to differ, it refuses.
#include <algorithm>
#include <map>
#include <set>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/content/graphql.hpp"

namespace postern {
namespace {

constexpr std::string_view block_quote = R"(""")";

bool is_graphql_name_character(char c) {
  return is_alnum(c) || c == '_';
}

// After the first fault it gives only `end`, which stops every loop of the parser.
class GraphqlLexer {
 public:
  enum class Kind { end, mark, name, literal };

  explicit GraphqlLexer(std::string_view text) : rest_(text) { advance(); }

  Kind kind() const { return kind_; }
  bool at(std::string_view text) const { return token_ == text; }
  std::string_view fault() const { return fault_; }

  std::string_view take() {
    const auto taken = token_;
    advance();
    return taken;
  }

  void stop(std::string_view fault) {
    if (fault_.empty()) fault_ = fault;
    rest_ = token_ = {};
    kind_ = Kind::end;
  }

 private:
  void advance() {
    skip_ignored();
    const std::size_t size = rest_.empty() ? 0 : measure();
    if (size == 0)
      return stop(rest_.empty() ? "" : "has a character or a string that is not valid");
    token_ = rest_.substr(0, size);
    rest_.remove_prefix(size);
  }

  void skip_ignored() {
    while (true) {
      rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n,"), rest_.size()));
      if (!rest_.starts_with('#')) return;
      auto comment = rest_.substr(0, rest_.find('\n'));
      rest_.remove_prefix(comment.size());
      if (comment.ends_with('\r')) comment.remove_suffix(1);
      if (could_break_line(comment)) stop("has a comment whose end is unclear");
    }
  }

  static bool could_break_line(std::string_view text) {
    return std::ranges::any_of(text, [](unsigned char c) { return c < ' ' && c != '\t'; }) ||
           text.contains("\xc2\x85") || text.contains("\xe2\x80\xa8") ||
           text.contains("\xe2\x80\xa9");
  }

  // The size of the next token, or 0 if it is not valid.
  std::size_t measure() {
    const char first = rest_.front();
    kind_ = Kind::mark;
    if (rest_.starts_with("...")) return 3;
    if (std::string_view("!$():=@[]{}").contains(first)) return 1;
    kind_ = Kind::literal;
    if (first == '"') {
      const auto size = rest_.starts_with(block_quote) ? measure_block_string() : measure_string();
      return rest_.substr(size).starts_with('"') ? 0 : size;
    }
    if (first == '-' || is_digit(first)) {
      const auto size = std::min(rest_.find_first_not_of("0123456789+-.eE"), rest_.size());
      return size < rest_.size() && is_graphql_name_character(rest_[size]) ? 0 : size;
    }
    kind_ = Kind::name;
    return static_cast<std::size_t>(std::ranges::find_if_not(rest_, is_graphql_name_character) -
                                    rest_.begin());
  }

  std::size_t measure_string() const {
    bool escaped = false;
    for (std::size_t at = 1; at < rest_.size(); ++at) {
      const char c = rest_[at];
      if (static_cast<unsigned char>(c) < ' ' && c != '\t') return 0;
      if (escaped && !std::string_view(R"("\/bfnrtu)").contains(c)) return 0;
      if (c == '"' && !escaped) return at + 1;
      escaped = c == '\\' && !escaped;
    }
    return 0;
  }

  std::size_t measure_block_string() const {
    for (auto at = rest_.find(block_quote, block_quote.size()); at != std::string_view::npos;
         at = rest_.find(block_quote, at + block_quote.size())) {
      const auto end = at + block_quote.size();
      if (rest_[at - 1] != '\\') return rest_.substr(0, at).contains('\0') ? 0 : end;
      if (rest_[at - 2] == '\\' || rest_.substr(end).starts_with('"')) return 0;
    }
    return 0;
  }

  std::string_view rest_;
  std::string_view token_;
  Kind kind_ = Kind::end;
  std::string_view fault_;
};

// The top level of a selection set, with its inline fragments opened.
struct RootSelections {
  std::set<std::string_view> fields;
  std::set<std::string_view> spreads;
};

// NOLINTBEGIN(misc-no-recursion): `limits::nesting` bounds it
class GraphqlParser {
 public:
  explicit GraphqlParser(std::string_view document) : lexer_(document) {}

  Verdict<std::vector<Action>> run() {
    while (!ended()) definition();
    if (operations_.empty()) lexer_.stop("has no operation");
    std::vector<Action> actions;
    for (auto& [verb, root] : operations_) {
      open_spreads(root);
      if (root.fields.empty()) lexer_.stop("selects no field");
      for (const auto field : root.fields) {
        if (!is_action_name(field)) lexer_.stop("has a root field that no rule could name");
        // Clients add `__typename` everywhere, and it runs nothing.
        actions.push_back({field == "__typename" ? Verb::query : verb, std::string(field)});
      }
    }
    if (!lexer_.fault().empty()) {
      return refuse(Reason::bad_request, "its document {}", lexer_.fault());
    }
    return distinct_actions(std::move(actions));
  }

 private:
  using Kind = GraphqlLexer::Kind;

  bool ended() const { return lexer_.kind() == Kind::end; }
  void reject() { lexer_.stop("is not valid GraphQL"); }

  bool accept(std::string_view token) {
    if (!lexer_.at(token)) return false;
    lexer_.take();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) reject();
  }

  // Whether a list goes on.
  bool before(std::string_view closer) {
    if (accept(closer)) return false;
    if (ended()) reject();
    return !ended();
  }

  std::string_view name() {
    if (lexer_.kind() != Kind::name) reject();
    return lexer_.take();
  }

  bool too_deep(std::size_t depth) {
    if (depth > limits::nesting) lexer_.stop("is nested too deeply");
    return depth > limits::nesting;
  }

  void definition() {
    if (lexer_.at("{")) return selections(&operations_[Verb::query], 0);
    const auto word = name();
    if (word == "fragment") return fragment();
    if (word != "query" && word != "mutation" && word != "subscription") return reject();
    if (lexer_.kind() == Kind::name) lexer_.take();
    if (accept("(")) {
      while (before(")")) variable_definition();
    }
    directives();
    const auto writing = word == "mutation" ? Verb::mutation : Verb::subscription;
    selections(&operations_[word == "query" ? Verb::query : writing], 0);
  }

  void fragment() {
    const auto called = name();
    const auto [entry, is_new] = fragments_.try_emplace(called);
    if (!is_new) lexer_.stop("defines a fragment twice");
    if (called == "on") reject();
    expect("on");
    name();
    directives();
    selections(&entry->second, 0);
  }

  void variable_definition() {
    expect("$");
    name();
    expect(":");
    type(0);
    if (accept("=")) value(0);
    directives();
  }

  void type(std::size_t depth) {
    if (too_deep(depth)) return;
    if (accept("[")) {
      type(depth + 1);
      expect("]");
    } else {
      name();
    }
    accept("!");
  }

  void value(std::size_t depth) {
    if (too_deep(depth)) return;
    if (accept("[")) {
      while (before("]")) value(depth + 1);
    } else if (accept("{")) {
      named_values("}", depth + 1);
    } else if (lexer_.kind() == Kind::literal) {
      lexer_.take();
    } else {
      accept("$");
      name();
    }
  }

  void named_values(std::string_view closer, std::size_t depth) {
    while (before(closer)) {
      name();
      expect(":");
      value(depth);
    }
  }

  void directives() {
    while (accept("@")) {
      name();
      if (accept("(")) named_values(")", 0);
    }
  }

  // `root` is null below the top level.
  void selections(RootSelections* root, std::size_t depth) {
    if (too_deep(depth)) return;
    expect("{");
    while (before("}")) {
      if (accept("...")) {
        spread(root, depth);
      } else {
        field(root, depth);
      }
    }
  }

  void spread(RootSelections* root, std::size_t depth) {
    if (accept("on")) {
      name();
    } else if (lexer_.kind() == Kind::name) {
      const auto called = name();
      if (root != nullptr) root->spreads.insert(called);
      return directives();
    }
    directives();
    selections(root, depth + 1);
  }

  void field(RootSelections* root, std::size_t depth) {
    auto called = name();
    if (accept(":")) called = name();
    if (root != nullptr) root->fields.insert(called);
    if (accept("(")) named_values(")", 0);
    directives();
    if (lexer_.at("{")) selections(nullptr, depth + 1);
  }

  // Each fragment is opened once, so cycles and repeats cost nothing.
  void open_spreads(RootSelections& root) {
    std::vector<std::string_view> unopened(root.spreads.begin(), root.spreads.end());
    while (!unopened.empty()) {
      const auto found = fragments_.find(unopened.back());
      unopened.pop_back();
      if (found == fragments_.end()) return lexer_.stop("uses a fragment that it does not define");
      root.fields.insert(found->second.fields.begin(), found->second.fields.end());
      for (const auto called : found->second.spreads) {
        if (root.spreads.insert(called).second) unopened.push_back(called);
      }
    }
  }

  GraphqlLexer lexer_;
  std::map<Verb, RootSelections> operations_;
  std::map<std::string_view, RootSelections> fragments_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

Verdict<std::vector<Action>> read_graphql_document(std::string_view document) {
  if (document.size() > limits::graphql_document_bytes) {
    return refuse(Reason::limit_exceeded, "its document is over {} KiB",
                  limits::graphql_document_bytes / limits::kib);
  }
  return GraphqlParser(document).run();
}

}  // namespace postern
