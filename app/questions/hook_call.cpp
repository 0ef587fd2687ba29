#include "app/questions/hook_call.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <array>
#include <csignal>

#include "proxy/core/files.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/process.hpp"
#include "proxy/net/http/http_client.hpp"
#include "sandbox-glue/environment.hpp"
#include "sandbox-glue/trust/trust.hpp"

namespace postern {
namespace {

constexpr std::size_t hook_reply_bytes = 64 * limits::kib;

Result<std::unique_ptr<Child>> start_hook_command(const std::vector<std::string>& argv,
                                                  std::string_view message, const UniqueFd& output,
                                                  const Config& config) {
  Environment environment = process_environment();
  for (const auto& name : config.secret_variables) environment.erase(name);
  environment["PWD"] = "/";
  const auto path = environment.find("PATH");
  auto program =
      find_program(argv.front(), path != environment.end() ? path->second : "/usr/bin:/bin");
  if (!program) return fail("the program {} is missing or not executable", argv.front());
  const UniqueFd input(::memfd_create("hook-input", MFD_CLOEXEC));
  if (!input || !write_all(input.get(), message) || ::lseek(input.get(), 0, SEEK_SET) != 0) {
    return fail_errno("cannot run {}", argv.front());
  }
  return Child::start({.program = std::move(*program),
                       .arguments = argv,
                       .environment = to_assignments(environment),
                       .fds = {input.get(), output.get(), STDERR_FILENO},
                       .prepare = [] { return ::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0; }});
}

// Takes what can be read without waiting, and says whether to wait for more.
bool take_hook_output(int pipe, std::string& reply) {
  std::array<char, 4096> piece{};
  while (reply.size() <= hook_reply_bytes) {
    const auto got = ::read(pipe, piece.data(), piece.size());
    if (got <= 0) return got < 0 && (errno == EAGAIN || errno == EINTR);
    reply.append(piece.data(), static_cast<std::size_t>(got));
  }
  return false;
}

// Finishes only if there is too much.
Task<> gather_hook_output(int pipe, std::string& reply) {
  Watch watch(pipe);
  while (take_hook_output(pipe, reply)) co_await watch.readable();
  if (reply.size() <= hook_reply_bytes) co_await forever();
}

Task<Result<std::string>> call_hook_command(const HookConfig& hook, std::string message,
                                            const Config& config) {
  const std::string& name = hook.command.front();
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) co_return fail_errno("cannot run {}", name);
  const UniqueFd output(ends[0]);
  ::fcntl(output.get(), F_SETFL, O_NONBLOCK);
  auto child = start_hook_command(hook.command, message, UniqueFd(ends[1]), config);
  if (!child) co_return pass(child);
  std::string reply;
  const auto status = co_await unless((*child)->wait(), gather_hook_output(output.get(), reply));
  take_hook_output(output.get(), reply);
  if (!status || reply.size() > hook_reply_bytes) co_return fail("{} printed too much", name);
  if (*status != 0) co_return fail("{} ended with status {}", name, *status);
  co_return reply;
}

Task<Result<std::string>> call_webhook(const HookConfig& hook, std::string message,
                                       const Config& config) {
  auto url = HttpUrl::parse(hook.url);
  if (!url) co_return pass(url);
  HttpCall call{.method = "POST",
                .url = std::move(*url),
                .body = std::move(message),
                .reply_limit = hook_reply_bytes,
                .time_limit = hook.timeout};
  call.fields.add("Content-Type", "application/json");
  if (hook.token_file) {
    auto text = read_file(*hook.token_file, limits::secret_bytes);
    if (!text) co_return pass(text);
    const std::string token(trim(*text));
    if (token.empty() || printable(token, token.size()) != token) {
      co_return fail("{} must hold a token, on one line", hook.token_file->native());
    }
    call.fields.add("Authorization", "Bearer " + token);
  }
  HttpClient client(config.network, system_root_files());
  auto reply = co_await client.send(std::move(call));
  if (!reply) co_return pass(reply);
  if (reply->head.status / 100 != 2) co_return fail("it answered {}", reply->head.status);
  co_return std::move(reply->body);
}

}  // namespace

Task<Result<std::string>> call_hook(const HookConfig& hook, std::string message,
                                    const Config& config) {
  const auto call = hook.command.empty() ? call_webhook : call_hook_command;
  auto reply = co_await within(hook.timeout, call(hook, std::move(message), config));
  if (reply) co_return std::move(*reply);
  co_return fail("it did not finish within {:g} s",
                 std::chrono::duration<double>(hook.timeout).count());
}

}  // namespace postern
