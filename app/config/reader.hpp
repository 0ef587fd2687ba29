// Takes typed values from a YAML tree, and says where and why one is wrong.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "app/config/digest.hpp"
#include "app/config/yaml.hpp"

namespace postern {

using FileReader = std::function<Result<std::string>(const std::filesystem::path&)>;
using Words = std::vector<std::string_view>;

// `did you mean 'x'?` if one of `known` is close to `word`, else `use one of x, y`.
std::string advise_word(std::string_view word, const Words& known);

struct ConfigFile {
  std::filesystem::path path;  // absolute; empty for a text that is no file
  std::string name;            // in errors
  std::string short_name;      // beside its rules

  static ConfigFile at(const std::filesystem::path& path);
};

// The first error is kept and reading goes on with empty values, so a section reads straight
// through and the caller asks `finish` once. Functions that take a pointer take null for a key that
// is absent.
class ConfigReader {
 public:
  // Relative paths start at the file's directory.
  static ConfigReader for_file(const std::filesystem::path& file, FileReader read = {});
  static ConfigReader for_document(std::string_view name);
  // Its messages have no line numbers.
  static ConfigReader for_flag(std::string_view name);

  // Empty after an error.
  YamlNode parse(std::string_view text);
  // The same for one more file, whose nodes keep its name and its directory.
  YamlNode parse(ConfigFile file, std::string_view text, std::size_t most_bytes);
  Result<> finish() const;
  bool failed() const { return error_.has_value(); }
  const std::vector<std::string>& warnings() const { return warnings_; }

  template <class... Args>
  void error(const YamlNode& node, fmt::format_string<Args...> format, Args&&... args) {
    error_at(node, fmt::format(format, std::forward<Args>(args)...));
  }
  void error_at(const YamlNode& node, std::string_view message);
  void error_at_key(const YamlNode& node, std::string_view message);
  void warn(const YamlNode& node, std::string_view message);
  // `config.yaml:12`.
  std::string source_of(const YamlNode& node) const;
  const ConfigFile& file_of(const YamlNode& node) const;
  std::filesystem::path directory_of(const YamlNode& node) const;

  // The node must be empty or a map with only these keys. `what` names it: `a rule`.
  void expect_keys(const YamlNode& node, std::string_view what, const Words& known);
  // The entries of a map whose keys are the user's own.
  std::vector<const YamlNode*> entries(const YamlNode* node, std::string_view example);
  // The items of a list, after those of the layers beneath. One value counts as a list of one.
  static std::vector<const YamlNode*> items(const YamlNode* node);
  const YamlNode* required(const YamlNode& map, std::string_view key, std::string_view example);

  // A value that is not empty.
  std::string text(const YamlNode& node);
  std::vector<std::string> texts(const YamlNode* list);
  bool boolean(const YamlNode& node);
  // Which of `words` it is, in any letter case.
  std::size_t choice(const YamlNode& node, const Words& words);
  // Absolute, with `~` expanded.
  std::filesystem::path path(const YamlNode& node);
  // Of the file that it names. Only a reader that was given a `FileReader` opens one.
  std::string file_text(const YamlNode& node);
  // The same, for one that must have no part in `digest`.
  std::string secret_file_text(const YamlNode& node);
  // Of what `file_text` has given.
  const ConfigDigest& digest() const { return digest_; }
  std::string variable_name(const YamlNode& node);

  template <class T>
  std::optional<T> take(const YamlNode& node, Result<T> result) {
    if (result) return std::move(*result);
    error_at(node, result.error().message);
    return std::nullopt;
  }

  // Sets `target` to what `parse` makes of the node's text, if there is a node and that works.
  template <class Target, class Parse>
  void read_into(Target& target, const YamlNode* node, Parse parse) {
    if (node == nullptr) return;
    if (auto parsed = parse(text(*node)); take(*node, parsed)) target = std::move(*parsed);
  }

  // A list of values that have `T::parse`.
  template <class T>
  std::vector<T> parsed_items(const YamlNode* node) {
    std::vector<T> values;
    for (const auto* item : items(node)) {
      if (auto value = take(*item, T::parse(text(*item)))) values.push_back(std::move(*value));
    }
    return values;
  }

 private:
  explicit ConfigReader(ConfigFile file) : files_{std::move(file)} {}
  std::string place(const std::string& name, int line) const;
  void error_in(const ConfigFile& file, int line, std::string_view message);

  std::vector<ConfigFile> files_;
  bool has_lines_ = true;
  FileReader read_;
  ConfigDigest digest_;
  std::optional<Error> error_;
  std::vector<std::string> warnings_;
};

// The most that the tree of one of the owner's files may take.
std::size_t room_for_own_file(std::string_view text);
// Without `.` and `..`, and still the same file if a link lies on the way.
std::filesystem::path tidy_absolute_path(const std::filesystem::path& path);
// What HTTP allows in a method or a field name.
bool is_http_word(std::string_view word);

}  // namespace postern
