#include "sandbox-glue/git/server.hpp"

#include "proxy/core/files.hpp"
#include "sandbox-glue/git/fuse_view.hpp"
#include "sandbox-glue/git/link.hpp"

namespace postern::view {
namespace {

Result<> serve_git(int link, int notes, const ConfineGitServer& confine) {
  auto plan = GitPlan::decode(receive_text(link).value_or(""));
  if (!plan) return {};
  auto territory = Territory::open(std::move(*plan), notes);
  if (!territory) return pass(territory);
  // The kernel has applied the sandbox's.
  ::umask(0);
  if (auto confined = confine(territory->descriptors()); !confined) return confined;
  auto device = receive_file(link);
  if (!device) return {};
  const auto ask = [link](char kind, std::string_view place, std::string_view text) {
    const bool is_asked = send_text(link, fmt::format("{}{}{}{}", kind, place, '\0', text));
    return is_asked ? receive_text(link) : std::nullopt;
  };
  const auto covered_among = [ask](std::string_view place, const IndexPaths& paths) {
    return ask(asks_which_are_covered, place, encode_paths(paths)).transform(decode_paths);
  };
  GitFiles files(*territory, {std::bind_front(ask, asks_to_cover), covered_among});
  return serve_over_fuse(files, territory->plan().served, std::move(device), link);
}

}  // namespace

int run_git_server(const UniqueFd& link, const UniqueFd& notes, const ConfineGitServer& confine) {
  const auto served = serve_git(link.get(), notes.get(), confine);
  if (!served) std::ignore = write_all(notes.get(), served.error().message + "\n");
  return served ? 0 : 1;
}

}  // namespace postern::view
