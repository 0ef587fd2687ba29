#include "app/commands/git_signer.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "app/commands/commands.hpp"
#include "app/commands/proxy_link.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/launch/init.hpp"
#include "sandbox-glue/network/sandbox_network.hpp"
#include "sandbox-glue/view/git_signing.hpp"

namespace postern {
namespace {

std::string_view signer_option(std::span<char*> arguments, std::string_view name) {
  const auto found = std::ranges::find(arguments, name);
  return arguments.end() - found > 1 ? found[1] : "";
}

Result<std::string> ask_for_signature(std::string_view payload) {
  // A tool inside `run` may have set the variables to a proxy of its own. With none, the name is
  // captured.
  const auto proxy = is_missing(sandbox_init_path) ? usual_proxy() : std::string(sandbox_proxy_url);
  auto link = dial_proxy_listener(proxy.value_or("http://postern.internal:80"));
  if (!link) return pass(link);
  auto request = fmt::format(
      "POST http://postern.internal/sign HTTP/1.1\r\nHost: postern.internal\r\n"
      "Connection: close\r\nContent-Length: {}\r\n",
      payload.size());
  if (!link->login.empty())
    request += fmt::format("Proxy-Authorization: {}\r\n", link->login.reveal());
  append_all(request, {"\r\n", payload});
  // A refusal may come before all is sent, and says more than the failure to send.
  std::ignore = write_all(link->socket.get(), request);
  auto reply = read_all(link->socket.get(), limits::head_bytes);
  if (!reply) return reply;
  const auto head_end = reply->find("\r\n\r\n");
  if (head_end == std::string::npos) return fail("the proxy gave no HTTP reply");
  auto body = reply->substr(head_end + 4);
  if (reply->starts_with("HTTP/1.1 200 ")) return body;
  return fail("not signed: {}", printable(trim(body)));
}

Result<> sign_for_git(std::span<char*> arguments) {
  if (signer_option(arguments, "-n") != "git") return fail("only commits and tags are signed");
  const std::string file = arguments.back();
  auto payload = read_file(file);
  if (!payload) return pass(payload);
  auto signature = ask_for_signature(*payload);
  if (!signature) return pass(signature);
  return replace_file(file + ".sig", *signature);
}

}  // namespace

int run_git_signer(std::span<char*> arguments) {
  if (signer_option(arguments, "-Y") == "sign" &&
      signer_option(arguments, "-f") == view::signing_key_name) {
    std::signal(SIGPIPE, SIG_IGN);
    const auto done = sign_for_git(arguments);
    return done ? 0 : report(done.error(), exit_failure);
  }
  std::string program = "ssh-keygen";
  arguments.front() = program.data();
  ::execvp(program.c_str(), arguments.data());
  return report(fail_errno("cannot run ssh-keygen").error(), exit_failure);
}

}  // namespace postern
