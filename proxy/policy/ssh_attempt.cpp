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

int strictness_of(const Decision& decision) {
  if (std::holds_alternative<Grant>(decision)) return 0;
  return std::holds_alternative<Ask>(decision) ? 1 : 2;
}

}  // namespace

Attempt first_ssh_attempt(const Destination& destination, const GitCommand& command,
                          const std::function<Decision(const Attempt&)>& decide) {
  auto work = ssh_attempt(destination, command.work(), command.content());
  const auto request = command.listing();
  if (!request) return work;
  auto listing = ssh_attempt(destination, *request, command.content());
  if (command.service == GitCommand::Service::receive_pack ||
      strictness_of(decide(listing)) > strictness_of(decide(work))) {
    return listing;
  }
  return work;
}

Attempt ssh_push_attempt(const Destination& destination, const GitCommand& command, Content refs) {
  return ssh_attempt(destination, command.work(), std::move(refs));
}

}  // namespace postern
