#include "proxy/policy/ssh_attempt.hpp"

namespace postern {
namespace {

Attempt ssh_attempt(const Destination& destination, GitCommand::Request request, Content content) {
  return {.destination = destination,
          .method = std::move(request.method),
          .path = std::move(request.path),
          .content = std::make_shared<const Content>(std::move(content)),
          .protocol = Protocol::ssh};
}

}  // namespace

Attempt first_ssh_attempt(const Destination& destination, const GitCommand& command) {
  const bool pushes = command.service == GitCommand::Service::receive_pack;
  return ssh_attempt(destination, pushes ? command.listing().value() : command.work(),
                     command.content());
}

std::optional<Attempt> listing_before(const Attempt& attempt) {
  if (attempt.protocol != Protocol::ssh || !(attempt.path.ends_with("/git-upload-pack") ||
                                             attempt.path.ends_with("/git-upload-archive"))) {
    return std::nullopt;
  }
  Attempt listing = attempt;
  listing.method = "GET";
  listing.path = attempt.path.substr(0, attempt.path.rfind('/')) + "/info/refs";
  return listing;
}

Attempt ssh_push_attempt(const Destination& destination, const GitCommand& command, Content refs) {
  return ssh_attempt(destination, command.work(), std::move(refs));
}

}  // namespace postern
