#include "app/config/reader.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "proxy/core/ensure.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/http/http1_head.hpp"
#include "sandbox-glue/environment.hpp"

namespace postern {
namespace {

constexpr std::size_t max_shown_word_bytes = 80;
constexpr std::size_t yaml_mib = std::size_t{1} << 20U;

void mark_file(YamlNode& node, std::uint16_t file) {
  node.file = file;
  for (auto& child : node.children) mark_file(child, file);
}

// Insertions, deletions, replacements and swaps of neighbours.
std::size_t typing_distance(std::string_view from, std::string_view to) {
  std::vector table(from.size() + 1, std::vector<std::size_t>(to.size() + 1));
  for (std::size_t row = 0; row <= from.size(); ++row) {
    for (std::size_t column = 0; column <= to.size(); ++column) {
      auto& cell = table[row][column];
      cell = row + column;
      if (row == 0 || column == 0) continue;
      cell = std::min({table[row - 1][column] + 1, table[row][column - 1] + 1,
                       table[row - 1][column - 1] + (from[row - 1] == to[column - 1] ? 0 : 1)});
      if (row > 1 && column > 1 && from[row - 1] == to[column - 2] &&
          from[row - 2] == to[column - 1]) {
        cell = std::min(cell, table[row - 2][column - 2] + 1);
      }
    }
  }
  return table.back().back();
}

// For keys that spelling alone would not explain.
std::optional<std::string> advise_misplaced_key(std::string_view key, const Words& known) {
  struct Home {
    std::string_view key;
    std::string_view section;
  };
  constexpr auto homes = std::to_array<Home>({{"allow", "policy"},
                                              {"ask", "policy"},
                                              {"deny", "policy"},
                                              {"deny_lists", "policy"},
                                              {"unlisted", "policy"},
                                              {"presets", "policy"},
                                              {"no_approver", "policy"},
                                              {"prompt_timeout", "policy"},
                                              {"budget", "policy"},
                                              {"on_evasion", "policy"},
                                              {"dns", "network"},
                                              {"private", "network"},
                                              {"grantable", "network"},
                                              {"ca_file", "network"},
                                              {"read", "sandbox"},
                                              {"write", "sandbox"},
                                              {"hide", "sandbox"}});
  if (const auto* home = std::ranges::find(homes, key, &Home::key); home != homes.end()) {
    return fmt::format("it belongs directly under `{}:`, so check its indentation", home->section);
  }
  if (key.contains("\xc2\xa0")) return "replace the no-break spaces with ordinary ones";
  if (!is_among(known, "host")) return std::nullopt;
  if (key == "port" || key == "ports")
    return "write the port after the host, as in example.com:8443";
  if (key.contains('.')) {
    return fmt::format("write `host: {}`, with no space before a port",
                       printable(key, max_shown_word_bytes));
  }
  return std::nullopt;
}

std::string subject_of(const YamlNode& node) {
  return node.key.empty() ? "this" : fmt::format("`{}`", printable(node.key, max_shown_word_bytes));
}

}  // namespace

std::string advise_word(std::string_view word, const Words& known) {
  const auto typed = to_lower(word.substr(0, max_shown_word_bytes));
  std::string_view nearest;
  std::size_t least = (typed.size() + 1) / 3 + 1;
  for (const auto candidate : known) {
    const auto lower = to_lower(candidate.substr(0, max_shown_word_bytes));
    auto distance = typing_distance(typed, lower);
    const bool shares_start = typed.starts_with(lower) || lower.starts_with(typed);
    if (shares_start && typed.size() >= 3) distance = std::min<std::size_t>(distance, 1);
    if (distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  if (!nearest.empty()) return fmt::format("did you mean '{}'?", nearest);
  return "use one of " + join({known.begin(), known.end()}, ", ");
}

ConfigFile ConfigFile::at(const std::filesystem::path& path) {
  return {tidy_absolute_path(path), path.native(), path.filename().native()};
}

ConfigReader ConfigReader::for_file(const std::filesystem::path& file, FileReader read) {
  ConfigReader reader(ConfigFile::at(file));
  reader.read_ = std::move(read);
  return reader;
}

ConfigReader ConfigReader::for_document(std::string_view name) {
  return ConfigReader({{}, std::string(name), std::filesystem::path(name).filename().native()});
}

ConfigReader ConfigReader::for_flag(std::string_view name) {
  ConfigReader reader({{}, std::string(name), std::string(name)});
  reader.has_lines_ = false;
  return reader;
}

YamlNode ConfigReader::parse(std::string_view text) {
  // A file is the owner's, and may be of any length. Other texts can come from a tenant.
  auto root =
      parse_yaml(text, files_.front().path.empty() ? 16 * yaml_mib : room_for_own_file(text));
  if (root) return std::move(*root);
  error_in(files_.front(), root.error().line, root.error().message);
  return {};
}

YamlNode ConfigReader::parse(ConfigFile file, std::string_view text, std::size_t most_bytes) {
  ensure(files_.size() <= UINT16_MAX, "a node can name its file");
  auto root = parse_yaml(text, most_bytes);
  if (!root) {
    error_in(file, root.error().line, root.error().message);
    return {};
  }
  mark_file(*root, static_cast<std::uint16_t>(files_.size()));
  files_.push_back(std::move(file));
  return std::move(*root);
}

Result<> ConfigReader::finish() const {
  if (error_) return std::unexpected(*error_);
  return {};
}

std::string ConfigReader::place(const std::string& name, int line) const {
  return has_lines_ ? fmt::format("{}:{}", name, line) : name;
}

void ConfigReader::error_in(const ConfigFile& file, int line, std::string_view message) {
  if (!error_) error_ = Error{fmt::format("{}: {}", place(file.name, line), message)};
}

void ConfigReader::error_at(const YamlNode& node, std::string_view message) {
  error_in(file_of(node), node.line, message);
}

void ConfigReader::error_at_key(const YamlNode& node, std::string_view message) {
  error_in(file_of(node), node.key_line, message);
}

void ConfigReader::warn(const YamlNode& node, std::string_view message) {
  warnings_.push_back(fmt::format("{}: {}", source_of(node), message));
}

std::string ConfigReader::source_of(const YamlNode& node) const {
  return place(file_of(node).short_name, node.line);
}

const ConfigFile& ConfigReader::file_of(const YamlNode& node) const {
  return files_.at(node.file);
}

std::filesystem::path ConfigReader::directory_of(const YamlNode& node) const {
  return file_of(node).path.parent_path();
}

void ConfigReader::expect_keys(const YamlNode& node, std::string_view what, const Words& known) {
  if (node.kind == YamlNode::Kind::empty || failed()) return;
  if (node.kind != YamlNode::Kind::map) {
    error(node, "{} must hold keys ({}), each followed by a colon and a space, not {}", what,
          join({known.begin(), known.end()}, ", "),
          node.kind == YamlNode::Kind::list ? "a list" : "a single value");
    return;
  }
  for (const auto& entry : node.children) {
    if (is_among(known, entry.key)) continue;
    const auto advice = advise_misplaced_key(entry.key, known);
    error_at_key(
        entry, fmt::format("unknown key '{}' in {}; {}", printable(entry.key, max_shown_word_bytes),
                           what, advice ? *advice : advise_word(entry.key, known)));
    return;
  }
}

std::vector<const YamlNode*> ConfigReader::entries(const YamlNode* node, std::string_view example) {
  std::vector<const YamlNode*> found;
  if (node == nullptr || node->kind == YamlNode::Kind::empty) return found;
  if (node->kind != YamlNode::Kind::map) {
    error(*node, "{} must map names to values, as in {}", subject_of(*node), example);
    return found;
  }
  for (const auto& entry : node->children) found.push_back(&entry);
  return found;
}

std::vector<const YamlNode*> ConfigReader::items(const YamlNode* node) {
  if (node == nullptr) return {};
  auto found = items(node->beneath.get());
  if (node->kind == YamlNode::Kind::list) {
    for (const auto& item : node->children) found.push_back(&item);
  } else if (node->kind != YamlNode::Kind::empty) {
    found.push_back(node);
  }
  return found;
}

const YamlNode* ConfigReader::required(const YamlNode& map, std::string_view key,
                                       std::string_view example) {
  const auto* found = map.find(key);
  if (found != nullptr && !items(found).empty()) return found;
  error(found != nullptr ? *found : map, "`{}` is {}; write `{}: {}`", key,
        found != nullptr ? "empty" : "missing", key, example);
  return nullptr;
}

std::string ConfigReader::text(const YamlNode& node) {
  if (node.kind == YamlNode::Kind::list || node.kind == YamlNode::Kind::map) {
    error(node, "{} needs a single value here; put one that has brackets, braces or `: ` in quotes",
          subject_of(node));
  } else if (node.text.empty()) {
    error(node, "{} has an empty value; fill it in or remove it (`~` and `null` need quotes)",
          subject_of(node));
  } else if (node.text.contains('\0')) {
    error(node, "{} has a NUL character; remove it", subject_of(node));
  }
  return failed() ? "" : node.text;
}

std::vector<std::string> ConfigReader::texts(const YamlNode* list) {
  std::vector<std::string> values;
  for (const auto* item : items(list)) values.push_back(text(*item));
  return values;
}

bool ConfigReader::boolean(const YamlNode& node) {
  const auto word = to_lower(text(node));
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word != "false" && word != "no" && word != "off") {
    error(node, "{} cannot be '{}'; write true or false", subject_of(node),
          printable(word, max_shown_word_bytes));
  }
  return false;
}

std::size_t ConfigReader::choice(const YamlNode& node, const Words& words) {
  const auto word = to_lower(trim(text(node)));
  const auto found = std::ranges::find(words, word);
  if (found != words.end()) return static_cast<std::size_t>(found - words.begin());
  error(node, "{} cannot be '{}'; {}", subject_of(node), printable(word, max_shown_word_bytes),
        advise_word(word, words));
  return 0;
}

std::filesystem::path ConfigReader::path(const YamlNode& node) {
  const auto written = text(node);
  if (written.starts_with('$')) {
    error(node, "variables are not expanded in '{}'; write the full path, or start it with ~/",
          printable(written));
  }
  if (written != "~" && !written.starts_with("~/"))
    return tidy_absolute_path(directory_of(node) / written);
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home != '/') {
    error(node, "HOME is not set, so '{}' leads nowhere; write the full path", printable(written));
    return {};
  }
  return tidy_absolute_path(home + written.substr(1));
}

std::string ConfigReader::file_text(const YamlNode& node) {
  auto text = secret_file_text(node);
  digest_.add(text);
  return text;
}

std::string ConfigReader::secret_file_text(const YamlNode& node) {
  if (!read_) error(node, "`{}` can't name a file here; give the text itself", node.key);
  const auto file = path(node);
  return failed() ? "" : take(node, read_(file)).value_or("");
}

std::string ConfigReader::variable_name(const YamlNode& node) {
  auto name = text(node);
  // The value is not repeated: it may be the secret itself.
  if (!is_variable_name(name)) {
    error(node, "{} must be the name of a variable, such as API_KEY, with no `$` and no value",
          subject_of(node));
  }
  return name;
}

std::size_t room_for_own_file(std::string_view text) {
  return (64 * yaml_mib) + (64 * text.size());
}

std::filesystem::path tidy_absolute_path(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::path tidy;
  for (const auto& part : std::filesystem::absolute(path, error)) {
    if (part == "..") {
      const auto real = std::filesystem::weakly_canonical(tidy, error);
      tidy = (error ? tidy : real).parent_path();
    } else if (part != "." && !part.empty()) {
      tidy /= part;
    }
  }
  return tidy;
}

bool is_http_word(std::string_view word) {
  return !word.empty() && std::ranges::all_of(word, http1::is_token_char);
}

}  // namespace postern
