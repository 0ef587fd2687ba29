#include "sandbox-glue/changes/text_diff.hpp"

#include "proxy/core/text.hpp"
#include "sandbox-glue/changes/tool.hpp"
#include "sandbox-glue/git/config_changes.hpp"

namespace postern::view {
namespace {

std::string kind_in_words(const Content& content) {
  switch (content.type) {
    case EntryType::missing:
      return "nothing";
    case EntryType::link:
      return "link to " + printable(content.bytes, SIZE_MAX);
    case EntryType::directory:
      return fmt::format("directory, mode {:o}", content.mode);
    case EntryType::file:
      if (content.is_text()) return fmt::format("file, mode {:o}", content.mode);
      return fmt::format("{} file of {} bytes, mode {:o}", content.large ? "large" : "binary",
                         content.size, content.mode);
    default:
      return "unreadable or special file";
  }
}

}  // namespace

std::string printable_lines(std::string_view text) {
  std::string shown;
  while (true) {
    const auto end = text.find_first_of("\n\t");
    shown += printable(text.substr(0, end), SIZE_MAX);
    if (end == text.npos) return shown;
    shown += text[end];
    text.remove_prefix(end + 1);
  }
}

Result<std::string> describe_difference(const std::string& name, const Content& before,
                                        const Content& after) {
  const auto text_of = [](const Content& content) {
    return content.is_text() ? std::string_view(content.bytes) : std::string_view();
  };
  auto text = fmt::format("--- {0}\t({1})\n+++ {0}\t({2})\n", name, kind_in_words(before),
                          kind_in_words(after));
  // One NUL in a script must not hide the rest of it, so what replaces text is shown as text.
  const auto now = before.is_text() && after.type == EntryType::file ? std::string_view(after.bytes)
                                                                     : text_of(after);
  if (text_of(before) == now || after.large) return text;
  auto outcome = run_tool(
      {.words = {"diff", "-au", "/dev/fd/3", "/dev/fd/4"}, .files = {text_of(before), now}});
  if (!outcome) return pass(outcome);
  if (outcome->status != 1) return fail("cannot compare {}: {}", name, outcome->complaint);
  const auto hunks = split_once(split_once(outcome->output, '\n').second, '\n').second;
  return text + printable_lines(hunks);
}

Result<std::optional<std::string>> merge_texts(std::string_view base, std::string_view one,
                                               std::string_view other) {
  auto outcome =
      run_tool({.words = {"git", "merge-file", "-p", "/dev/fd/3", "/dev/fd/4", "/dev/fd/5"},
                .variables = {"GIT_DIR=/dev/null"},
                .files = {one, base, other}});
  if (!outcome) return pass(outcome);
  if (outcome->status != 0) return std::nullopt;
  return std::move(outcome->output);
}

std::optional<std::string> merge_git_settings(std::string_view base, std::string_view one,
                                              std::string_view other) {
  auto merged = carry_changes(base, other, one);
  const auto reverse = carry_changes(base, one, other);
  const auto settings = merged ? parse_git_config(*merged) : std::nullopt;
  const auto others = reverse ? parse_git_config(*reverse) : std::nullopt;
  if (!settings || !others || !changes_between(*settings, *others).empty()) return std::nullopt;
  return merged;
}

}  // namespace postern::view
