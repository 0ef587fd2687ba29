#include "sandbox-glue/review/clean_view.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "proxy/core/crypto.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/changes/tree.hpp"
#include "sandbox-glue/review/git_files.hpp"
#include "sandbox-glue/review/git_settings.hpp"

namespace postern::view {
namespace {

// Old projects have such objects in their history, and they harm nobody.
constexpr const char* strict_checks =
    "--strict=zeroPaddedFilemode=ignore,zeroPaddedDate=ignore,badTimezone=ignore,badDate=ignore,"
    "badEmail=ignore,badName=ignore,missingEmail=ignore,missingSpaceBeforeDate=ignore,"
    "missingSpaceBeforeEmail=ignore,missingNameBeforeEmail=ignore";
constexpr const char* ref_format = "--format=%(refname) %(objectname) %(symref)";

Result<Refs> refs_from(Result<std::string> listing) {
  if (!listing) return pass(listing);
  Refs refs;
  for (const auto line : split(*listing, '\n')) {
    const auto [name, rest] = split_once(line, ' ');
    const auto [object, target] = split_once(rest, ' ');
    if (name.empty()) continue;
    refs.emplace(name, target.empty() ? std::string(object) : fmt::format("ref: {}", target));
  }
  return refs;
}

// The sandbox is gone, so a file stays one. Anything else, such as a link, is left out.
Result<> link_git_files(const Path& from, const Path& to,
                        const std::function<bool(const std::string&)>& wanted, int room = 0) {
  const auto names = names_at(from);
  const auto source = open_directory(from);
  if (!source) return {};
  auto target = make_directory(to);
  if (!target) return pass(target);
  for (const auto& name : names) {
    const auto type = source->type_of(name);
    if (type == EntryType::directory && room > 0) {
      if (auto done = link_git_files(from / name, to / name, wanted, room - 1); !done) return done;
    }
    if (type != EntryType::file || !wanted(name)) continue;
    ::unlinkat(target->descriptor(), name.c_str(), 0);
    if (::linkat(source->descriptor(), name.c_str(), target->descriptor(), name.c_str(), 0) != 0) {
      if (auto copied = copy_tree(*source, *target, name); !copied) return copied;
    }
  }
  return {};
}

std::set<std::string> object_lines(std::string_view text) {
  std::set<std::string> names;
  for (const auto line : split(text, '\n')) {
    if (is_object_name(line)) names.emplace(line);
  }
  return names;
}

std::string as_lines(const std::set<std::string>& names, std::string_view prefix = {}) {
  std::string text;
  for (const auto& name : names) append_all(text, {prefix, name, "\n"});
  return text;
}

std::set<std::string> objects_of(const Refs& refs) {
  std::set<std::string> names;
  for (const auto& [name, value] : refs) {
    if (is_object_name(value)) names.insert(value);
  }
  return names;
}

bool is_partial_clone(const Path& repository) {
  return git_value(repository / "config", "remote.*.promisor") == "true" ||
         !git_value(repository / "config", "extensions.partialclone").empty();
}

// What git writes to a reflog or a commit needs a name.
std::vector<std::string> with_postern_identity(std::vector<std::string> variables) {
  variables.insert(variables.end(),
                   {"GIT_AUTHOR_NAME=Postern", "GIT_AUTHOR_EMAIL=postern@invalid",
                    "GIT_COMMITTER_NAME=Postern", "GIT_COMMITTER_EMAIL=postern@invalid"});
  return variables;
}

}  // namespace

Result<std::string> host_git(const Path& git_directory, std::vector<std::string> words,
                             std::string_view input) {
  words.insert(words.begin(), {"git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor="});
  // A submodule's checkout may be gone, and git would fail to enter it.
  return tool_output({.words = std::move(words),
                      .variables = with_postern_identity(
                          {"GIT_DIR=" + git_directory.native(), "GIT_WORK_TREE=/dev"}),
                      .input = input});
}

Result<Refs> host_refs(const Path& repository) {
  if (!is_folder(repository / "objects")) return Refs();
  return refs_from(host_git(repository, {"for-each-ref", ref_format}));
}

Result<> CleanView::link_objects() const {
  const auto objects = copy_->inside(repository_ / "objects");
  for (const auto& part : names_at(objects)) {
    const auto wanted = [&part](const std::string& name) {
      return part == "pack" ? name.ends_with(".pack") || name.ends_with(".idx")
                            : is_object_name(part + name);
    };
    if (part.size() != 2 && part != "pack") continue;
    auto done = link_git_files(objects / part, directory_ / "objects" / part, wanted);
    if (!done) return done;
  }
  // By a link, since no path needs quoting there.
  auto done = put_content(directory_ / "host-objects",
                          {.type = EntryType::link, .bytes = (repository_ / "objects").native()});
  return done
             ? put_content(directory_ / "objects/info/alternates",
                           file_with(is_folder(repository_ / "objects") ? "../host-objects\n" : ""))
             : done;
}

Result<CleanView> CleanView::make(const GitCopy& copy, const Path& repository) {
  CleanView view(copy, repository);
  const auto& directory = view.directory_;
  if (const auto parent = open_directory(copy.directory())) remove_tree(*parent, "clean");

  const bool is_new = look_at(copy.base(repository / "HEAD")).type == EntryType::missing;
  const auto settings = is_new ? copy.inside(repository / "config") : repository / "config";
  std::string config = "[core]\nrepositoryformatversion = 1\nfsync = committed\n";
  if (const auto shared = git_value(repository / "config", "core.sharedrepository");
      !shared.empty() && is_alnum_or("", shared)) {
    config += fmt::format("sharedrepository = {}\n", shared);
  }
  if (git_value(settings, "extensions.objectformat") == "sha256") {
    config += "[extensions]\nobjectformat = sha256\n";
  }
  auto ends = object_lines(read_content(repository / "shallow").bytes);
  ends.merge(object_lines(read_kept_content(copy.inside(repository / "shallow")).bytes));

  auto done = put_content(directory / "config", file_with(config));
  if (done) done = put_content(directory / "HEAD", file_with("ref: refs/heads/none\n"));
  if (done) done = put_content(directory / "shallow", file_with(as_lines(ends)));
  for (const char* name : {"refs", "tree"}) {
    if (done) done = put_content(directory / name, {.type = EntryType::directory});
  }
  if (done) done = view.link_objects();
  if (!done) return pass(done);
  return view;
}

ToolCall CleanView::call(Objects objects, std::vector<std::string> words, const Path& index) const {
  words.insert(words.begin(), "git");
  std::vector<std::string> variables{"GIT_DIR=" + directory_.native(),
                                     "GIT_WORK_TREE=" + (directory_ / "tree").native()};
  if (!index.empty()) variables.push_back("GIT_INDEX_FILE=" + index.native());
  if (objects == Objects::host) {
    variables.push_back("GIT_OBJECT_DIRECTORY=" + (repository_ / "objects").native());
  }
  return {.words = std::move(words), .variables = with_postern_identity(std::move(variables))};
}

Result<std::string> CleanView::git(std::vector<std::string> words, std::string_view input,
                                   const Path& index) const {
  auto tool = call(Objects::both, std::move(words), index);
  tool.input = input;
  return tool_output(tool);
}

Result<Refs> CleanView::refs_of(const Path& git_directory) const {
  constexpr int deepest = 100;
  const auto is_packed = [](const std::string& name) { return name == "packed-refs"; };
  const auto is_loose = [](const std::string& name) { return !name.ends_with(".lock"); };
  auto done = link_git_files(git_directory, directory_, is_packed);
  if (done) done = link_git_files(git_directory / "refs", directory_ / "refs", is_loose, deepest);
  auto refs = done ? refs_from(git({"for-each-ref", ref_format})) : pass(done);
  if (const auto view = open_directory(directory_)) {
    remove_tree(*view, "packed-refs");
    remove_tree(*view, "refs");
    view->put("refs", {.type = EntryType::directory});
  }
  return refs;
}

Result<Path> CleanView::add_index(const Path& git_directory) const {
  const auto folder = directory_ / "indexes" / random_id(8);
  const auto is_shared = [](const std::string& name) { return name.starts_with("sharedindex."); };
  auto done = put_content(folder, {.type = EntryType::directory});
  if (done) done = link_git_files(git_directory, directory_, is_shared);
  if (done) {
    done = link_git_files(git_directory, folder, [](const auto& name) { return name == "index"; });
  }
  if (!done) return pass(done);
  return folder / "index";
}

Result<std::set<std::string>> CleanView::existing(Objects objects,
                                                  const std::set<std::string>& names) const {
  if (names.empty()) return names;
  auto tool = call(objects, {"cat-file", "--batch-check=%(objectname)"});
  const auto input = as_lines(names);
  tool.input = input;
  auto found = tool_output(tool);
  if (!found) return pass(found);
  return object_lines(*found);
}

Result<> CleanView::transfer(const std::string& revisions, const Path& index) const {
  const bool partial = is_partial_clone(repository_);
  const auto walk = [&](Objects objects, std::vector<std::string> words) {
    if (!index.empty()) words.emplace_back("--indexed-objects");
    auto tool = call(objects, std::move(words), index);
    tool.input = revisions;
    return tool;
  };
  const UniqueFd pack(
      ::open((directory_ / "sent").c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!pack) return fail_errno("cannot write to {}", shown(directory_));
  auto packing = walk(Objects::both, {"pack-objects", "-q", "--revs", "--local", "--stdout",
                                      partial ? "--missing=allow-any" : "--missing=error"});
  packing.output_file = pack.get();
  auto done = tool_output(packing);

  constexpr off_t count_offset = 8;
  std::uint32_t count = 0;
  if (done && ::pread(pack.get(), &count, sizeof count, count_offset) > 0 && count != 0) {
    auto receiving = call(Objects::host, {"index-pack", "--stdin"});
    // A partial clone's remote promises what is missing.
    receiving.words.emplace_back(partial ? "--fsck-objects" : strict_checks);
    if (partial) receiving.words.emplace_back("--promisor");
    receiving.input_file = pack.get();
    ::lseek(pack.get(), 0, SEEK_SET);
    done = tool_output(receiving);
  }
  if (done && !partial) {
    done = tool_output(walk(Objects::host, {"rev-list", "--objects", "--quiet", "--stdin"}));
  }
  if (!done) return pass(done);
  return {};
}

Result<> CleanView::send(const std::set<std::string>& tips, const Path& index) const {
  auto wanted = existing(Objects::both, tips);
  if (!wanted) return pass(wanted);
  if (wanted->empty() && index.empty()) return {};
  auto refs = host_refs(repository_);
  auto known = refs ? existing(Objects::host, objects_of(*refs)) : pass(refs);
  if (!known) return pass(known);
  return transfer(as_lines(*wanted) + as_lines(*known, "^"), index);
}

Result<> CleanView::send_all() const {
  const auto file = directory_ / "objects/info/alternates";
  const auto alternates = read_content(file);
  if (auto done = put_content(file, {}); !done) return done;
  auto own = git({"cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)"});
  if (auto done = put_content(file, alternates); !done) return done;
  return own ? send_history(object_lines(*own)) : pass(own);
}

Result<> CleanView::send_history(std::set<std::string> tips) const {
  const auto file = repository_ / "shallow";
  const auto before = object_lines(read_kept_content(copy_->base(file)).bytes);
  const auto now = object_lines(read_kept_content(copy_->inside(file)).bytes);
  if (before == now) return send(tips);

  // An end within history that the host has would let its git prune the rest.
  auto had = existing(Objects::host, now);
  if (!had) return pass(had);
  auto ends = object_lines(read_content(file).bytes);
  const auto write = [&](const Path& place) -> Result<> {
    auto swapped =
        swap_content(place, look_at(place), ends.empty() ? Content() : file_with(as_lines(ends)));
    if (!swapped) return pass(swapped);
    return *swapped ? Result<>() : fail("{} has just changed", shown(place));
  };
  std::ranges::set_difference(now, *had, std::inserter(ends, ends.end()));
  if (auto done = write(file); !done) return done;

  for (const auto& end : before) {
    if (now.contains(end)) continue;
    ends.erase(end);
    tips.insert(end);
  }
  auto done = write(directory_ / "shallow");
  auto wanted = done ? existing(Objects::both, tips) : pass(done);
  done = wanted ? transfer(as_lines(*wanted), {}) : pass(wanted);
  return done ? write(file) : done;
}

}  // namespace postern::view
