// The input is tried as a request's target, as the body of a push, and as an LFS batch.
#include "proxy/wire/content/git.hpp"

#include "target.hpp"

namespace postern {
namespace {

// Nothing if it is refused.
std::optional<std::vector<Action>> push_in_steps(std::string_view body, std::size_t step) {
  PushReader reader;
  for (std::size_t size = 0;; size += step) {
    const bool ended = size > body.size();
    const auto done = reader.advance(body.substr(0, size), ended);
    if (!done) return std::nullopt;
    ensure(*done || !ended, "a whole body is decided");
    if (!*done) continue;
    const auto report = reader.rejection("no\n", "why");
    ensure(!report || report->ends_with("0000"), "a report is complete");
    return reader.actions();
  }
}

}  // namespace

void fuzz(std::string_view input) {
  for (const auto* method : {"GET", "POST"}) {
    const auto endpoint = read_git_endpoint(method, input);
    ensure(
        !endpoint || (input.contains(endpoint->repository) &&
                      !endpoint->repository.contains("../") && !endpoint->repository.contains('*')),
        "a repository is a plain part of the path");
  }
  const auto whole = push_in_steps(input, input.size() + 1);
  ensure(whole == push_in_steps(input, 1), "where the input is split changes nothing");
  if (whole) {
    ensure(!whole->empty(), "a push that is read has something to judge");
    for (const Action& action : *whole) {
      ensure(input.contains(action.name) && Action::parse(action.to_string()) == action,
             "an action is in the input, and reads back as itself");
    }
  }
  const auto batch = read_lfs_batch(input);
  ensure(!batch || batch->name == "download" || batch->name == "upload", "a batch is one of two");
}

}  // namespace postern
