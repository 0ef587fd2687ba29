#include <algorithm>

#include "app/config/sections.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/sets/deny_list.hpp"

namespace postern {
namespace {

// A sandbox reads it in a denial, so it has only as much of the path as tells the lists apart.
std::string name_of_deny_list(const std::filesystem::path& file,
                              const std::vector<std::filesystem::path>& all) {
  const std::string& path = file.native();
  std::size_t start = path.rfind('/');
  const auto ends_alike = [&](const std::filesystem::path& other) {
    return other != file && other.native().ends_with(std::string_view(path).substr(start));
  };
  while (start > 0 && std::ranges::any_of(all, ends_alike)) start = path.rfind('/', start - 1);
  return printable(std::string_view(path).substr(start + 1));
}

}  // namespace

void read_deny_lists(ConfigReader& reader, const YamlNode* node, Config& config) {
  std::vector<const YamlNode*> entries;
  std::vector<std::filesystem::path> files;
  for (const auto* entry : ConfigReader::items(node)) {
    if (entry->text.contains("://")) {
      reader.error(*entry, "`deny_lists` takes files; download the list, and give its path");
    }
    auto file = reader.path(*entry);
    if (reader.failed()) return;
    if (is_among(files, file)) continue;
    if (files.size() == max_deny_lists) {
      reader.error(*entry, "a config has {} deny lists at most; join some", max_deny_lists);
    }
    entries.push_back(entry);
    files.push_back(std::move(file));
  }
  for (std::size_t at = 0; at < files.size(); ++at) {
    const YamlNode& entry = *entries[at];
    const auto path = printable(files[at].native());
    const auto text = as_utf8(reader.file_text(entry));
    auto hosts = reader.take(entry, parse_deny_list(text, path));
    if (!hosts || reader.failed()) return;
    // It must not lift the list that is in force.
    if (text.find_first_not_of(" \t\r\n") == std::string::npos) {
      reader.error(
          entry, "{} is empty, as after a failed download; write a # comment in it if you mean it",
          path);
      return;
    }
    if (hosts->empty())
      reader.warn(entry, fmt::format("{} has no hosts, so it denies nothing", path));
    DenyList list{name_of_deny_list(files[at], files), reader.source_of(entry), std::move(*hosts)};
    config.policy.shared.push_back(SharedRules::of({.deny_list = std::move(list)}));
    config.trusted_files.push_back(files[at]);
  }
  config.deny_lists = std::move(files);
}

}  // namespace postern
