#include "proxy/wire/ssh/git_command.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/content/git.hpp"

namespace postern {
namespace {

using GitService = GitCommand::Service;

constexpr auto git_program_names =
    std::to_array<std::string_view>({"git-upload-pack", "git-upload-archive", "git-receive-pack",
                                     "git-lfs-authenticate", "git-lfs-transfer"});

std::string_view program_of(GitService service) {
  return git_program_names.at(static_cast<std::size_t>(service));
}

bool is_lfs_service(GitService service) {
  return service == GitService::lfs_authenticate || service == GitService::lfs_transfer;
}

// Takes the program and the space after it. `git upload-pack` is `git-upload-pack`.
std::optional<GitService> take_git_program(std::string_view& line) {
  if (!line.starts_with("git-") && !line.starts_with("git ")) return std::nullopt;
  const auto [word, rest] = split_once(line.substr(4), ' ');
  for (std::size_t at = 0; at < git_program_names.size(); ++at) {
    if (git_program_names.at(at).substr(4) != word) continue;
    line = rest;
    return static_cast<GitService>(at);
  }
  return std::nullopt;
}

std::string url_path_of(std::string_view path) {
  return (path.starts_with('/') ? "" : "/") + replace_all(path, " ", "%20");
}

Verdict<std::string> read_repository_argument(std::string_view path) {
  const bool quoted = path.size() > 1 && path.starts_with('\'') && path.ends_with('\'');
  if (quoted) path = path.substr(1, path.size() - 2);
  // A relative path starts at the home too, and a rule must see one name for both.
  if (path.starts_with("~/") && !path.starts_with("~//") && !path.starts_with("~/~"))
    path.remove_prefix(2);
  while (path.ends_with('/')) path.remove_suffix(1);
  const auto first = path.substr(std::min(path.find_first_not_of('/'), path.size()));
  if (!quoted && path.contains(' ')) {
    return refuse(Reason::bad_request, "the command has more arguments than git would give it");
  }
  // As a URL, a path could have a query or a route of its own, in which anything may stand.
  const auto url_path = url_path_of(path);
  const auto endpoint = read_git_endpoint("POST", url_path + "/git-upload-pack");
  if (!is_alnum_or("/._-~+@% ", path) || first.empty() || first.starts_with('-') ||
      first.starts_with(' ') || split_once(first, '/').first == "~" || !endpoint ||
      endpoint->repository != repository_name(url_path)) {
    return refuse(Reason::ambiguous_path,
                  "a shell or a server could find another repository in its path; write it without "
                  "`..`, doubled slashes, a leading dash or special characters");
  }
  return std::string(path);
}

}  // namespace

Verdict<GitCommand> GitCommand::parse(std::string_view line) {
  if (line.size() > limits::ssh_command_bytes) {
    return refuse(Reason::limit_exceeded, "the command is over {} KiB",
                  limits::ssh_command_bytes / limits::kib);
  }
  const auto service = take_git_program(line);
  if (!service) {
    return refuse(Reason::not_allowed, "only git's own commands go over SSH, and this is another");
  }
  GitCommand command{*service};
  if (is_lfs_service(*service)) {
    const auto space = line.rfind(' ');
    if (space != std::string_view::npos) command.operation = line.substr(space + 1);
    if (command.operation != "download" && command.operation != "upload") {
      return refuse(Reason::bad_request, "its operation is neither download nor upload");
    }
    line = line.substr(0, space);
  }
  auto path = read_repository_argument(line);
  if (!path) return pass(path);
  command.path = std::move(*path);
  return command;
}

std::string GitCommand::to_string() const {
  // Servers with no shell expect each program's own habit: git quotes, and git-lfs does not.
  const bool bare = is_lfs_service(service) && is_alnum_or("/._-", path);
  return fmt::format("{0} {1}{2}{1}{3}{4}", program_of(service), bare ? "" : "'", path,
                     operation.empty() ? "" : " ", operation);
}

std::optional<GitCommand::Request> GitCommand::listing() const {
  if (is_lfs_service(service)) return std::nullopt;
  return Request{"GET", url_path_of(path) + "/info/refs"};
}

GitCommand::Request GitCommand::work() const {
  const auto route = is_lfs_service(service) ? "info/lfs/objects/batch" : program_of(service);
  return {"POST", fmt::format("{}/{}", url_path_of(path), route)};
}

Content GitCommand::content() const {
  Action action{service == Service::receive_pack ? Verb::prepare_push : Verb::fetch};
  if (is_lfs_service(service)) action = {Verb::lfs, operation};
  return {Language::git, std::string(repository_name(url_path_of(path))), {std::move(action)}};
}

std::string passed_git_protocol(std::string_view value) {
  for (const auto part : split(value, ':')) {
    if (part == "version=1" || part == "version=2") return std::string(part);
  }
  return {};
}

}  // namespace postern
