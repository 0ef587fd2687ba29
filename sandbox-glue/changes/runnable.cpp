#include "sandbox-glue/changes/runnable.hpp"

#include <algorithm>

#include "proxy/core/text.hpp"

namespace postern::view {
namespace {

// Globs for a file or a directory, in lower case. Tools keep their settings under hidden names.
constexpr std::string_view names_that_run =
    ".* *.config.* *.conf.* *rc.js *rc.cjs *.code-workspace *.sublime-project opencode.json* "
    "mise*.toml lefthook*.y*ml node_modules site-packages *.pth package.json deno.json* "
    "composer.json biome.json* tsconfig*.json gulpfile.* gruntfile.* makefile* gnumakefile *.mk "
    "cmakelists.txt *.cmake cmake*presets.json meson.build configure.ac justfile taskfile.y*ml "
    "build.bazel *.bzl setup.py setup.cfg pyproject.toml tox.ini noxfile.py conftest.py pytest.ini "
    "mypy.ini pylintrc sitecustomize.py cargo.toml build.rs rust-toolchain* go.mod gemfile "
    "rakefile *.gemspec pom.xml *.gradle *.gradle.kts gradle-wrapper.* build.sbt mix.exs *.csproj "
    "directory.build.* *.nix dockerfile* containerfile *compose.y*ml vagrantfile procfile *.sh";
constexpr std::string_view hidden_names_that_do_not =
    ".gitignore .gitkeep .keep .dockerignore .editorconfig .mailmap .ds_store .env.example";
constexpr std::string_view data_of_git = "objects refs logs packed-refs index *head *msg";

bool matches_any(std::string_view globs, const std::string& name) {
  return std::ranges::any_of(split(globs, ' '),
                             [&name](std::string_view glob) { return glob_matches(glob, name); });
}

}  // namespace

bool runs_on_host(const Change& change, const Path& project) {
  if (change.kind == ChangeKind::deleted || change.type == EntryType::directory) return false;
  if (change.executable) return true;
  const Path path = to_lower(
      (contains(project, change.place) ? change.place.lexically_relative(project) : change.place)
          .native());
  for (auto part = path.begin(); part != path.end(); ++part) {
    const auto next = std::next(part);
    if (next != path.end() && *part == ".claude" && *next == "worktrees") continue;
    if (next != path.end() && *part == ".git") return !matches_any(data_of_git, *next);
    if (matches_any(names_that_run, *part) && !matches_any(hidden_names_that_do_not, *part)) {
      return true;
    }
  }
  return false;
}

}  // namespace postern::view
