#include "proxy/wire/content/git.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/content/judged_body.hpp"

namespace postern {
namespace {

constexpr std::size_t packet_prefix_bytes = 4;
constexpr std::size_t max_packet_bytes = 65520;
constexpr std::string_view flush_packet = "0000";

// Where a repository's path ends.
constexpr auto git_route_marks =
    std::to_array<std::string_view>({"/info/refs/", "/git-upload-pack/", "/git-upload-archive/",
                                     "/git-receive-pack/", "/info/lfs/", "/gitlab-lfs/"});

// Azure DevOps has spaces in its names, and no server takes `%20` for anything else.
bool is_plain_git_path(std::string_view path) {
  for (std::size_t at = 0; at < path.size(); ++at) {
    if (!is_alnum(path[at]) && !std::string_view("/._-~+@").contains(path[at]) &&
        !path.substr(at).starts_with("%20")) {
      return false;
    }
  }
  return path.starts_with('/') && !path.ends_with('/') && !path.ends_with('.') &&
         !path.contains("//") && !path.contains("./") && !path.contains("%20/");
}

// A forge's API takes a file's path last, so `/api/v1/repos/a/b/contents/info/lfs/c` writes a file.
bool could_be_forge_api(std::string_view repository) {
  const auto path = fmt::format("/{}/", to_lower(repository));
  if (path.starts_with("/api/") && std::ranges::count(repository, '/') > 1) return true;
  constexpr auto marks = std::to_array<std::string_view>(
      {"/api/v1/repos/", "/api/v3/repos/", "/api/v4/projects/", "/rest/api/", "/_apis/", "/-/"});
  // Each has the repository's name or an action after it.
  return std::ranges::any_of(marks, [&path](std::string_view mark) {
    return path.contains(mark) && path.find(mark) + mark.size() < path.size();
  });
}

Verdict<GitEndpoint> git_route(std::string_view method, std::string_view route,
                               std::string_view query) {
  using enum GitEndpoint::Body;
  const Action fetch{Verb::fetch};
  const Action prepare{Verb::prepare_push};
  const bool reads = method == "GET" || method == "HEAD";
  if (reads && route == "/info/refs") {
    if (query.empty() || query == "?service=git-upload-pack") return GitEndpoint{"", fetch};
    if (query == "?service=git-receive-pack") return GitEndpoint{"", prepare};
  } else if (route.starts_with("/info/lfs/") || route.starts_with("/gitlab-lfs/")) {
    if (method == "POST" && route == "/info/lfs/objects/batch" && query.empty()) {
      return GitEndpoint{"", fetch, lfs_batch, "application/vnd.git-lfs+json"};
    }
    if (method == "POST" && route == "/info/lfs/locks/verify") return GitEndpoint{"", prepare};
    const Action transfer{Verb::lfs, reads ? "download" : "upload"};
    if (!to_lower(route).contains("batch")) return GitEndpoint{"", transfer};
  } else if (method == "POST" && query.empty()) {
    if (route == "/git-upload-pack") {
      return GitEndpoint{"", fetch, unread, "application/x-git-upload-pack-request"};
    }
    if (route == "/git-upload-archive") {
      return GitEndpoint{"", fetch, unread, "application/x-git-upload-archive-request"};
    }
    if (route == "/git-receive-pack") {
      return GitEndpoint{"", prepare, push, "application/x-git-receive-pack-request"};
    }
  }
  return refuse(Reason::bad_request, "git would not send this method, path and query");
}

bool is_git_object_id(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

// As `git check-ref-format` has it.
bool is_full_ref_name(std::string_view ref) {
  return ref.starts_with("refs/") && is_action_name(ref) &&
         ref.find_first_of("~^:?[\\") == std::string_view::npos && !ref.contains("..") &&
         !ref.contains("//") && !ref.contains("/.") && !ref.contains("@{") &&
         !ref.contains(".lock/") && !ref.ends_with(".lock") && !ref.ends_with('/') &&
         !ref.ends_with('.');
}

std::string as_git_packet(std::string_view payload) {
  return fmt::format("{:04x}{}", payload.size() + packet_prefix_bytes, payload);
}

std::string on_side_band(char band, std::string_view bytes) {
  std::string packets;
  while (!bytes.empty()) {
    const auto part = bytes.substr(0, max_packet_bytes - packet_prefix_bytes - 1);
    packets += as_git_packet(band + std::string(part));
    bytes.remove_prefix(part.size());
  }
  return packets;
}

}  // namespace

std::span<const std::string> git_path_patterns() {
  static const std::vector<std::string> patterns{"/**/info/refs",          "/**/git-upload-pack",
                                                 "/**/git-upload-archive", "/**/git-receive-pack",
                                                 "/**/info/lfs/**",        "/**/gitlab-lfs/**"};
  return patterns;
}

std::string_view repository_name(std::string_view path) {
  constexpr std::string_view suffix = ".git";
  while (true) {
    if (path.ends_with('/')) {
      path.remove_suffix(1);
    } else if (path.size() >= suffix.size() &&
               equals_ignoring_case(path.substr(path.size() - suffix.size()), suffix)) {
      path.remove_suffix(suffix.size());
    } else {
      return path.substr(std::min(path.find_first_not_of('/'), path.size()));
    }
  }
}

Verdict<GitEndpoint> read_git_endpoint(std::string_view method, std::string_view target) {
  const auto path = target.substr(0, target.find('?'));
  const auto searched = to_lower(path) + '/';
  std::size_t marks = 0;
  std::size_t route_start = 0;
  for (const auto mark : git_route_marks) {
    const auto at = searched.find(mark);
    if (at == std::string::npos) continue;
    marks += at == searched.rfind(mark) ? 1U : 2U;
    route_start = at;
  }
  const auto repository = repository_name(path.substr(0, route_start));
  if (marks != 1 || !is_plain_git_path(path) || could_be_forge_api(repository) ||
      (!repository.empty() && !is_action_name(repository))) {
    return refuse(Reason::ambiguous_path,
                  "servers could find different repositories or services in its path");
  }
  auto endpoint = git_route(method, path.substr(route_start), target.substr(path.size()));
  if (endpoint) endpoint->repository = repository;
  return endpoint;
}

Verdict<bool> PushReader::advance(std::string_view body, bool ended) {
  while (stage_ == Stage::commands || stage_ == Stage::options) {
    const auto rest = body.substr(offset_);
    if (rest.size() < packet_prefix_bytes) break;
    const auto prefix = rest.substr(0, packet_prefix_bytes);
    if (prefix == flush_packet) {
      offset_ += packet_prefix_bytes;
      stage_ = stage_ == Stage::commands && has_options_ ? Stage::options : Stage::pack;
      continue;
    }
    const std::size_t size = parse_integer<std::uint16_t>(prefix, 16).value_or(0);
    if (size <= packet_prefix_bytes || size > max_packet_bytes) {
      return refuse(Reason::bad_request, "a packet's length is not valid");
    }
    if (offset_ + size > limits::push_command_bytes) {
      return refuse(Reason::limit_exceeded, "its list of refs is over {} KiB; push fewer at once",
                    limits::push_command_bytes / limits::kib);
    }
    if (rest.size() < size) break;
    auto line = rest.substr(packet_prefix_bytes, size - packet_prefix_bytes);
    if (line.ends_with('\n')) line.remove_suffix(1);
    auto taken = stage_ == Stage::commands ? take_command(line) : take_option(line);
    if (!taken) return pass(taken);
    offset_ += size;
  }
  if (stage_ == Stage::pack) return finish(body.substr(offset_), ended);
  if (stage_ != Stage::done && ended) {
    return refuse(Reason::bad_request, "it ends within its list of refs");
  }
  return stage_ == Stage::done;
}

bool PushReader::needs_no_pack() const {
  return stage_ == Stage::pack && std::ranges::count(actions_, Verb::push, &Action::verb) == 0;
}

Verdict<> PushReader::take_command(std::string_view line) {
  constexpr std::string_view shallow = "shallow ";
  if (actions_.empty()) {
    if (line.starts_with(shallow) && is_git_object_id(line.substr(shallow.size()))) return {};
    if (line.starts_with("push-cert")) {
      return refuse(Reason::bad_request, "it is a signed push; use `git push --no-signed`");
    }
    if (const auto end = line.find('\0'); end != std::string_view::npos) {
      for (const auto capability : split(line.substr(end + 1), ' ')) {
        if (capability == "push-options") has_options_ = true;
        if (capability == "side-band-64k") has_side_band_ = true;
        if (capability == "report-status" || capability == "report-status-v2") wants_report_ = true;
      }
      line = line.substr(0, end);
    }
  }
  const auto words = split(line, ' ');
  if (words.size() != 3 || !is_git_object_id(words[0]) || !is_git_object_id(words[1]) ||
      words[0].size() != words[1].size() || !is_full_ref_name(words[2])) {
    return refuse(Reason::bad_request, "a command is not two object ids and a ref under refs/");
  }
  const bool deletes = words[1].find_first_not_of('0') == std::string_view::npos;
  actions_.push_back({deletes ? Verb::delete_ref : Verb::push, std::string(words[2])});
  return {};
}

Verdict<> PushReader::take_option(std::string_view line) {
  const auto name = line.substr(0, line.find('='));
  if (!is_action_name(name) || line.contains('\n') || line.contains('\0')) {
    return refuse(Reason::bad_request, "a push option is not NAME or NAME=VALUE");
  }
  actions_.push_back({Verb::push_option, std::string(name)});
  return {};
}

// Only a pack may follow, so no server can find commands or options that were not seen here.
Verdict<bool> PushReader::finish(std::string_view rest, bool ended) {
  constexpr std::string_view pack_mark = "PACK";
  const auto start = rest.substr(0, pack_mark.size());
  if (!pack_mark.starts_with(start) || (actions_.empty() && !rest.empty()) ||
      (ended && !rest.empty() && start != pack_mark)) {
    return refuse(Reason::bad_request, "what follows its list of refs is not a pack");
  }
  if (!ended && start != pack_mark) return false;
  // Before a large push, git sends an empty list to learn whether it may.
  if (actions_.empty()) actions_.push_back({Verb::prepare_push});
  auto distinct = distinct_actions(std::exchange(actions_, {}));
  if (!distinct) return pass(distinct);
  actions_ = std::move(*distinct);
  stage_ = Stage::done;
  return true;
}

std::optional<std::string> PushReader::rejection(std::string_view reason,
                                                 std::string_view message) const {
  if (stage_ != Stage::done || !wants_report_) return std::nullopt;
  const auto shown_reason = printable(reason, 400);
  std::string report = as_git_packet("unpack ok\n");
  for (const Action& action : actions_) {
    if (action.verb == Verb::push_option) continue;
    report += as_git_packet(fmt::format("ng {} {}\n", action.name, shown_reason));
  }
  report += flush_packet;
  if (!has_side_band_) return report;
  return on_side_band('\2', message) + on_side_band('\1', report) + std::string(flush_packet);
}

Verdict<Action> read_lfs_batch(std::string_view body) {
  auto document = parse_unambiguous_json(body);
  if (!document) return pass(document);
  if (const auto* object = document->if_object()) {
    auto operation = sole_member(*object, "operation");
    if (!operation) return pass(operation);
    if (*operation != nullptr && (*operation)->is_string()) {
      const std::string_view word = (*operation)->get_string().subview();
      if (word == "download" || word == "upload") return Action{Verb::lfs, std::string(word)};
    }
  }
  return refuse(Reason::bad_request, "its `operation` is neither download nor upload");
}

}  // namespace postern
