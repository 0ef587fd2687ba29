#include "sandbox-glue/agent/scripts.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"

namespace postern::view {
namespace {

constexpr std::size_t most_searched_scripts = 128;
constexpr std::size_t most_neighbours = 512;
constexpr std::size_t most_script_warnings = 8;

// The mode alone won't do: after `chmod -R 700`, or on a Windows drive, a token's file has it too.
bool is_script(const Path& path) {
  if (!is_file(path)) return false;
  if (has_script_extension(path)) return true;
  if (::access(path.c_str(), X_OK) != 0) return false;
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  std::array<char, 4> start{};
  if (!file || ::read(file.get(), start.data(), start.size()) < 2) return false;
  const std::string_view mark(start.data(), start.size());
  return mark.starts_with("#!") || mark == "\177ELF";
}

bool is_for_output(const Path& path) {
  return path.extension() == ".log" || contains("/dev", path) || contains("/tmp", path);
}

bool mentions_word(std::string_view text, std::string_view word) {
  const auto is_part = [text](std::size_t at) {
    return at < text.size() && (is_alnum(text[at]) || text[at] == '_');
  };
  for (auto at = text.find(word); at != text.npos; at = text.find(word, at + 1)) {
    if (!is_part(at - 1) && !is_part(at + word.size())) return true;
  }
  return false;
}

// The nearest directory above a script that has packages installed for it.
std::optional<Path> package_around(const Path& script, const Path& home) {
  const bool is_python = script.extension() == ".py";
  if (!is_python && !script.native().ends_with("js") && script.extension() != ".ts") return {};
  for (Path above = script.parent_path(); !contains(above, home); above = above.parent_path()) {
    if (present(above / (is_python ? ".venv" : "node_modules"))) return above;
  }
  return std::nullopt;
}

}  // namespace

ScriptBringer::ScriptBringer(const AgentSetup& setup, const SetupSources& sources,
                             Environment variables, Mounts& mounts, FileCopier& copier)
    : setup_(setup),
      sources_(sources),
      variables_(std::move(variables)),
      mounts_(mounts),
      copier_(copier) {
  variables_["HOME"] = sources.home();
}

std::optional<std::string> ScriptBringer::path_in_home(const Path& named) const {
  Path path = named.lexically_relative(sources_.home());
  if (contains(sources_.moved_to(), named)) {
    path = tidy(setup_.folder / named.lexically_relative(sources_.moved_to()));
  } else if (!contains(sources_.home(), named)) {
    return std::nullopt;
  }
  return copier_.is_mounted_over(path) ? std::nullopt : std::optional(path.native());
}

bool ScriptBringer::is_there(const Path& named) const {
  if (const auto path = path_in_home(named)) {
    const auto is_it = [&](const SetupDocument& one) { return sources_.inside(one.path) == *path; };
    if (std::ranges::any_of(setup_.documents, is_it)) return true;
    return copier_.has_copied(*path) || std::ranges::any_of(setup_.copy, [&](const auto& top) {
             return is_folder(named) && (contains(top, *path) || *path == setup_.folder);
           });
  }
  const Resolved resolved = resolve(named);
  return mounts_.shows(resolved.path) && std::ranges::all_of(resolved.links, [&](const Link& link) {
           return mounts_.shows(link.place) || mounts_.table().contains(link.place);
         });
}

Result<Result<>> ScriptBringer::bring_script(const Path& named) {
  auto place = sources_.follow(named);
  if (!place) return Result<>(pass(place));
  if (const auto path = path_in_home(named)) {
    if (auto copied = copier_.copy(*path, *place); !copied) return pass(copied);
    if (!copier_.has_copied(*path)) return Result<>(fail("it can't be copied"));
    return Result<>();
  }
  if (!mounts_.shows(*place)) {
    if (!evident_secrets(*place, small_file(*place)).empty())
      return Result<>(fail("it holds a key"));
    mounts_.add(*place, MountKind::read_only);
  }
  mounts_.add_links(resolve(named));
  return Result<>();
}

// By its path, or by its name if it lies beside the script or one folder down.
Result<> ScriptBringer::bring_mentioned(const Path& named) {
  const Path place = resolve(named).path;
  if (!is_script(place) || mounts_.is_writable(place) || contains("/usr", place) ||
      searched_.size() == most_searched_scripts || !searched_.insert(named).second) {
    return {};
  }
  const std::string text = small_file(place);
  if (text.contains('\0')) return {};
  std::vector<NamedPath> mentioned;
  if (!sources_.is_doubted(place)) mentioned = paths_in_command(text, variables_);
  if (text.starts_with("#!")) {
    const auto line = split_once(text, '\n').first.substr(2);
    for (const NamedPath& interpreter : paths_in_command(line, {})) {
      warn_if_lacking(named, interpreter.path);
    }
  }
  for (const auto& entry : list(named.parent_path(), most_neighbours)) {
    const Path beside = named.parent_path() / entry.name;
    if (!mentions_word(text, beside.stem().native())) continue;
    if (has_script_extension(beside) || (beside.has_extension() && text.contains(entry.name))) {
      mentioned.push_back({beside});
    }
    if (entry.type != EntryType::directory) continue;
    for (const auto& inner : list(beside, most_neighbours)) {
      const Path below = beside / inner.name;
      if (has_script_extension(below) && mentions_word(text, below.stem().native())) {
        mentioned.push_back({below});
      }
    }
  }
  for (const NamedPath& other : mentioned) {
    if (!is_script(other.path)) {
      warn_if_lacking(named, other.path);
      continue;
    }
    note_variable(other);
    if (!is_there(other.path)) {
      auto brought = bring_script(other.path);
      if (!brought) return pass(brought);
      if (!*brought) {
        copier_.refuse(other.path, brought->error().message);
        continue;
      }
    }
    if (auto brought = bring_mentioned(other.path); !brought) return brought;
  }
  return {};
}

std::string ScriptBringer::why_lacking(const Path& named) const {
  return sources_.is_withheld(resolve(named).path) ? "it is kept from sandboxes"
                                                   : "it is out of view; add it with --read";
}

void ScriptBringer::warn_if_lacking(const Path& script, const Path& named) {
  if (!is_file(named) || is_for_output(named) || contains("/proc", named) || is_there(named) ||
      warnings_.size() >= most_script_warnings) {
    return;
  }
  add_once(warnings_, fmt::format("{} names {}, and may not work: {}", shown(script), shown(named),
                                  why_lacking(named)));
}

void ScriptBringer::note_variable(const NamedPath& named) {
  if (!named.variable.empty()) used_[named.variable] = variables_.at(named.variable);
}

Result<> ScriptBringer::bring(const SetupDocument& document, const json::object& content) {
  const Path& home = sources_.home();
  const auto warn = [&](const Path& named, std::string_view why) {
    add_once(warnings_, fmt::format("a hook or server in {} needs {}, and won't work: {}",
                                    shown(sources_.outside(document.path)), shown(named), why));
  };
  const auto paths = paths_in_document(content, variables_);
  for (const NamedPath& named : paths) {
    const Path& path = named.path;
    if (!present(path) || contains(path, home) || (is_for_output(path) && !is_script(path)))
      continue;
    if (!document.is_doubted) note_variable(named);
    if (!is_there(path)) {
      // Settings that a sandbox wrote could name any script of the user's.
      if (!is_script(path) || (document.is_doubted && !sources_.is_doubted(resolve(path).path))) {
        warn(path, why_lacking(path));
        continue;
      }
      auto brought = bring_script(path);
      if (!brought) return pass(brought);
      if (!*brought) {
        warn(path, brought->error().message);
        continue;
      }
      const auto package = package_around(resolve(path).path, home);
      if (package && !mounts_.shows(*package)) {
        warn(*package, "only the script comes along; add that directory with --read");
      } else if (const auto top = path.parent_path().parent_path(); present(top / "pyvenv.cfg")) {
        warn(top, "only the program comes along; add that directory with --read");
      }
    }
    if (auto brought = bring_mentioned(path); !brought) return brought;
  }
  return {};
}

}  // namespace postern::view
