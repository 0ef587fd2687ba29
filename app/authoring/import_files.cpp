#include "app/authoring/import_files.hpp"

#include <array>

#include "proxy/core/text.hpp"

namespace postern {
namespace {

// `secrets/**` and `secrets/` mean the directory.
std::string_view without_subtree(std::string_view path) {
  if (path.ends_with("/**")) path.remove_suffix(2);
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path;
}

void hide_imported(std::string_view path, const std::string& shown, ImportBuilder& builder) {
  constexpr auto homes = std::to_array<std::string_view>({"~", "/home", "/Users", "/root"});
  if (is_among(homes, path)) {
    return builder.changed(shown + " needs no entry, but the project and `PATH` stay readable");
  }
  const auto name = path.substr(path.rfind('/') + 1);
  if (name.empty() || name == "." || name == ".." || name == "**") {
    return builder.left_out(shown + ": `run` always shows the project and the system");
  }
  if (path.find_first_of("{}$\\") != path.npos || printable(path, SIZE_MAX).contains("\\x0") ||
      (path.starts_with('~') && !path.starts_with("~/"))) {
    return builder.left_out(shown + ": `sandbox.hide` would read it differently");
  }
  builder.changed("`sandbox.hide` covers what is there when a run starts");
  builder.hide(std::string(path));
}

}  // namespace

bool names_working_directory(std::string_view path) {
  return without_subtree(path) == ".";
}

void import_file_entry(std::string_view key, std::string_view path, ImportBuilder& builder) {
  const auto shown = fmt::format("filesystem.{} '{}'", printable(key, 80), printable(path, 200));
  path = without_subtree(path);
  if (key == "denyRead") {
    // With no slash, `hide` would take it for a name at any depth.
    const bool is_name = !path.empty() && !path.contains('/') && !path.starts_with('~');
    hide_imported(std::string(is_name ? "./" : "").append(path), shown, builder);
  } else if (key == "denyWrite") {
    builder.left_out(shown + ": if it is in the project, add it to `sandbox.read` or `--read`");
  } else if (key == "allowRead") {
    builder.left_out(shown + ": add it to `sandbox.read`; nothing within a hidden path is shown");
  } else if (path != "." && path != "/tmp") {
    builder.left_out(shown + ": if it is outside the project, add it to `sandbox.write`");
  }
}

void import_tool_guard(const std::string& origin, std::string_view rule, ImportBuilder& builder) {
  const auto shown = fmt::format("{} '{}'", origin, printable(rule, 200));
  auto [tool, path] = split_once(rule, '(');
  if (tool != "Read" && tool != "Edit" && tool != "Write") {
    return builder.changed("rules for tools such as Bash stay Claude Code's to enforce");
  }
  if (path.ends_with(')')) path.remove_suffix(1);
  if (tool != "Read" || origin.ends_with("ask")) {
    builder.left_out(shown +
                     ": only Claude Code enforces it; see `sandbox.read` and `sandbox.hide`");
  } else if (path.starts_with('/') && !path.starts_with("//")) {
    builder.left_out(shown +
                     ": where it starts depends on the file's place; add it to `sandbox.hide`");
  } else {
    hide_imported(without_subtree(path.substr(path.starts_with("//") ? 1 : 0)), shown, builder);
  }
}

}  // namespace postern
