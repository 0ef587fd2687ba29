#include "sandbox-glue/git/config_changes.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "proxy/core/text.hpp"

namespace postern::view {
namespace {

// Each change reads the text anew.
constexpr std::size_t most_config_work = std::size_t{16} << 20U;

std::string line_with(GitSetting setting, std::optional<std::string> value) {
  setting.value = std::move(value);
  return setting.to_line();
}

// Takes its line with it if nothing else is there, and so does a header that is left with nothing.
void erase_setting(std::string& text, const GitSetting& setting) {
  const auto line = text.rfind('\n', setting.begin) + 1;
  if (!trim(std::string_view(text).substr(line, setting.begin - line)).empty()) {
    text.erase(setting.begin, setting.end - setting.begin);
    return;
  }
  text.erase(line, std::min(text.find('\n', setting.end), text.size()) + 1 - line);
  const auto header = setting.header();
  const auto rest = trim(std::string_view(text).substr(line));
  if ((rest.empty() || rest.starts_with('[')) &&
      std::string_view(text).substr(0, line).ends_with("\n" + header + "\n")) {
    text.erase(line - header.size() - 1, header.size() + 1);
  }
}

void make_change(std::string& text, const std::vector<GitSetting>& settings,
                 const SettingChange& change) {
  const GitSetting& wanted = change.setting;
  std::vector<const GitSetting*> present;
  const GitSetting* neighbour = nullptr;
  for (const auto& setting : settings) {
    if (setting.section != wanted.section || setting.subsection != wanted.subsection) continue;
    if (setting.key == wanted.key) present.push_back(&setting);
    neighbour = &setting;
  }
  std::string added;
  for (const auto& value : change.after | std::views::drop(present.size())) {
    added += "\n\t" + line_with(wanted, value);
  }
  if (neighbour != nullptr) {
    text.insert(neighbour->end, added);
  } else if (!added.empty()) {
    if (!text.empty() && !text.ends_with('\n')) text += '\n';
    text += wanted.header() + added + '\n';
  }
  // From the last, so that the offsets of the others hold.
  for (std::size_t index = present.size(); index-- > 0;) {
    const GitSetting& old = *present[index];
    if (index >= change.after.size()) {
      erase_setting(text, old);
    } else if (old.value != change.after[index]) {
      text.replace(old.begin, old.end - old.begin, line_with(old, change.after[index]));
    }
  }
}

}  // namespace

std::vector<SettingChange> changes_between(const std::vector<GitSetting>& before,
                                           const std::vector<GitSetting>& after) {
  std::vector<SettingChange> changes;
  std::map<std::string, std::size_t> places;
  const auto change_of = [&](const GitSetting& setting) -> SettingChange& {
    const auto [place, is_new] = places.emplace(setting.name(), changes.size());
    if (is_new) changes.push_back({.setting = setting});
    return changes[place->second];
  };
  for (const auto& setting : after) change_of(setting).after.push_back(setting.value);
  for (const auto& setting : before) change_of(setting).before.push_back(setting.value);
  std::erase_if(changes, [](const auto& change) { return change.before == change.after; });
  return changes;
}

std::optional<std::string> with_changes(std::string text, std::span<const SettingChange> changes) {
  auto settings = parse_git_config(text);
  std::size_t work = 0;
  for (const auto& change : changes) {
    work += text.size() * (1 + change.before.size() + change.after.size());
    if (!settings || work > most_config_work) return std::nullopt;
    make_change(text, *settings, change);
    const auto earlier = std::exchange(settings, parse_git_config(text));
    if (!settings) return std::nullopt;
    // An odd file, such as one that ends in a backslash, could make an edit mean something else.
    for (const auto& made : changes_between(*earlier, *settings)) {
      if (made.setting.name() != change.setting.name() || made.after != change.after) {
        return std::nullopt;
      }
    }
  }
  if (!settings) return std::nullopt;
  return text;
}

std::optional<std::string> carry_changes(std::string_view base, std::string_view changed,
                                         std::string_view onto) {
  if (base == onto) return std::string(changed);
  const auto before = parse_git_config(base);
  const auto after = parse_git_config(changed);
  if (!before || !after) return std::nullopt;
  return with_changes(std::string(onto), changes_between(*before, *after));
}

}  // namespace postern::view
