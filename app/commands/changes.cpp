#include <algorithm>

#include "app/commands/commands.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/changes/held.hpp"
#include "sandbox-glue/changes/runnable.hpp"
#include "sandbox-glue/review/commits.hpp"
#include "sandbox-glue/review/review.hpp"

namespace postern {
namespace {

using view::Change;
using view::Path;

enum class ChangesVerb { list, diff, apply, discard };

struct ChangesOptions {
  std::vector<std::string> paths;
  bool json = false;
};

struct ChosenChanges {
  view::ChangeSource* source;
  std::vector<Change> changes;
};

const char* kind_of(const Change& change) {
  if (!change.commits.empty()) return "git";
  if (change.kind == view::ChangeKind::modified) return "modified";
  return change.kind == view::ChangeKind::added ? "added" : "deleted";
}

const char* type_of(const Change& change) {
  if (change.type == view::EntryType::file) return "file";
  if (change.type == view::EntryType::link) return "link";
  return change.type == view::EntryType::directory ? "directory" : "other";
}

class ChangesCommand {
 public:
  ChangesCommand(const Path& state, const Path& project, const view::ProjectSecrets& secrets)
      : project_(project),
        secrets_(secrets),
        store_(state, secrets.sharing().changes),
        overlay_(store_),
        held_(store_, secrets),
        commits_(store_, project) {}

  Result<int> run(ChangesVerb verb, const ChangesOptions& options) {
    const bool writes = verb == ChangesVerb::apply || verb == ChangesVerb::discard;
    if (auto chosen = choose(options.paths, writes); !chosen) return pass(chosen);
    if (options.json) return print_json(as_json());
    if (std::ranges::all_of(chosen_, [](const auto& part) { return part.changes.empty(); })) {
      return print_output(verb == ChangesVerb::diff ? "" : "No changes are held.\n");
    }
    if (verb == ChangesVerb::list) return print_output(table());
    if (verb == ChangesVerb::diff) return print_differences();
    if (verb == ChangesVerb::apply) {
      auto clean = report_conflicts();
      if (!clean) return pass(clean);
      if (!*clean)
        return report(exit_failure, "nothing was applied; discard those, or name others");
    }
    return settle(verb);
  }

 private:
  // In the order in which they are applied: files before the commits that have them.
  Result<> choose(const std::vector<std::string>& paths, bool writes) {
    chosen_ = {{&overlay_}, {&held_}, {&commits_}};
    for (auto part = chosen_.rbegin(); part != chosen_.rend(); ++part) {
      auto listed = list_below(*part->source, paths);
      // A live review must not keep the user from what else is held.
      if (writes && listed && !listed->empty()) {
        if (auto claimed = part->source->claim(); !claimed) return claimed;
        listed = list_below(*part->source, paths);
      }
      if (!listed) return pass(listed);
      part->changes = std::move(*listed);
    }
    for (const auto& path : paths) {
      const auto has_one = [&, place = place_of(path)](const ChosenChanges& part) {
        return std::ranges::any_of(part.changes, [&](const Change& change) {
          return view::contains(place, change.place);
        });
      };
      if (std::ranges::none_of(chosen_, has_one))
        return fail("no change is held at {}", printable(path));
    }
    return {};
  }

  Path place_of(const std::string& path) const { return view::tidy(project_ / path); }

  Result<std::vector<Change>> list_below(view::ChangeSource& source,
                                         const std::vector<std::string>& paths) const {
    auto changes = source.list();
    if (!changes || paths.empty()) return changes;
    std::vector<Path> places(paths.size());
    std::ranges::transform(paths, places.begin(), [this](auto& path) { return place_of(path); });
    std::erase_if(*changes, [&](const Change& change) {
      return std::ranges::none_of(
          places, [&](const Path& place) { return view::contains(place, change.place); });
    });
    return changes;
  }

  std::string path_of(const Path& place) const {
    return view::contains(project_, place) ? place.lexically_relative(project_) : place;
  }

  // In full: its end must not be cut off.
  std::string name_of(const Change& change) const {
    const bool is_folder = change.type == view::EntryType::directory && change.commits.empty();
    return printable(path_of(change.place), SIZE_MAX) + (is_folder ? "/" : "");
  }

  std::string lines_of(const ChosenChanges& part) const {
    std::string text;
    for (const auto& change : view::worth_listing(part.changes)) {
      // The mark comes first, where no name can push it out of sight.
      text += fmt::format("{} {:<8}  {}{}\n", view::runs_on_host(change, project_) ? '!' : ' ',
                          kind_of(change), name_of(change),
                          change.commits.empty() ? "" : " (" + change.commits + ")");
    }
    return text;
  }

  std::string table() const {
    std::string text;
    for (const auto& part : chosen_) text += lines_of(part);
    if (text.starts_with('!') || text.contains("\n!")) text += "\n! would run on the host\n";
    return text;
  }

  json::value as_json() const {
    json::array items;
    for (const auto& part : chosen_) {
      for (const auto& change : view::worth_listing(part.changes)) {
        json::object item{{"path", path_of(change.place)},
                          {"change", kind_of(change)},
                          {"type", type_of(change)},
                          {"runs_on_host", view::runs_on_host(change, project_)}};
        if (!change.commits.empty()) item["summary"] = change.commits;
        items.push_back(std::move(item));
      }
    }
    return items;
  }

  Result<int> print_differences() {
    std::string text;
    for (const auto& part : chosen_) {
      for (const auto& change : view::worth_listing(part.changes)) {
        auto difference = part.source->diff(change, name_of(change), secrets_);
        if (!difference) return pass(difference);
        if (view::runs_on_host(change, project_)) text += "! would run on the host:\n";
        text += *difference;
      }
    }
    // A pager may take long, and a run may be waiting for the locks.
    commits_ = view::PendingCommits(store_, project_);
    return print_output(text);
  }

  Result<bool> report_conflicts() const {
    bool clean = true;
    for (const auto& part : chosen_) {
      auto conflicts = part.source->conflicts(part.changes);
      if (!conflicts) return pass(conflicts);
      for (const auto& [place, reason] : *conflicts) {
        report(exit_failure, "conflict: {}: {}", printable(path_of(place), SIZE_MAX), reason);
        clean = false;
      }
    }
    return clean;
  }

  Result<int> settle(ChangesVerb verb) const {
    const bool applies = verb == ChangesVerb::apply;
    std::string text = applies ? "Applied:\n" : "Discarded:\n";
    std::vector<std::string> notes;
    for (const auto& part : chosen_) {
      if (part.changes.empty()) continue;
      auto lines = applies ? part.source->apply(part.changes) : part.source->discard(part.changes);
      if (!lines) return pass(lines);
      text += lines_of(part);
      std::ranges::move(*lines, std::back_inserter(notes));
    }
    for (const auto& note : notes) text += note + '\n';
    return print_output(text);
  }

  Path project_;
  const view::ProjectSecrets& secrets_;
  view::HeldStore store_;
  view::Overlay overlay_;
  view::HeldChanges held_;
  view::PendingCommits commits_;
  std::vector<ChosenChanges> chosen_;
};

int run_changes_command(ChangesVerb verb, const ChangesOptions& options,
                        const CommonOptions& common) {
  const auto state = common.state_directory();
  if (!state) return report(state.error(), exit_usage);
  if (std::ranges::count(options.paths, "") != 0) return report(exit_usage, "a path is empty");
  std::error_code error;
  const auto project = std::filesystem::current_path(error);
  if (error) return report(exit_failure, "cannot find the working directory: {}", error.message());

  const auto secrets = view::ProjectSecrets::open(*state, project);
  if (!secrets) return report(secrets.error(), exit_failure);
  const auto status = ChangesCommand(*state, project, *secrets).run(verb, options);
  return status ? *status : report(status.error(), exit_failure);
}

}  // namespace

void add_changes_command(Command& parent, CommonOptions& common) {
  auto changes =
      parent.subcommand("changes", "Review what this project's sandboxes wrote and was held back");
  const auto add = [&](ChangesVerb verb, const std::string& name, const std::string& help) {
    auto command = changes.subcommand(name, help);
    auto options = std::make_shared<ChangesOptions>();
    command.arguments("PATH", options->paths, "Only this file, or what is in this directory");
    if (verb == ChangesVerb::list) command.flag("--json", options->json, "Print JSON");
    command.action(
        [verb, options, &common] { return run_changes_command(verb, *options, common); });
  };
  add(ChangesVerb::list, "list", "Name each change, and mark what would run on the host");
  add(ChangesVerb::diff, "diff", "Show the changes, with placeholders for secrets");
  add(ChangesVerb::apply, "apply", "Write the changes to the host, with the real secrets");
  add(ChangesVerb::discard, "discard", "Throw the changes away");
}

}  // namespace postern
