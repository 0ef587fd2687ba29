// `{type: command, argv: [...]}`: what a program of the host prints, as text or as JSON.
#include <fcntl.h>
#include <sys/prctl.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "broker/sources/issuer.hpp"
#include "proxy/io/process.hpp"
#include "proxy/wire/secrets/sigv4.hpp"

namespace postern {
namespace {

Task<Result<bool>> read_to_end(ValueReader& reader, int fd) {
  Watch watch(fd);
  while (true) {
    auto ended = reader.read_from(fd);
    if (!ended || *ended) co_return ended;
    co_await watch.readable();
  }
}

std::string printed_value(const json::value& printed) {
  for (const auto* name : {"value", "token", "access_token", "accessToken"}) {
    if (auto value = json_text(printed, name); !value.empty()) return value;
  }
  // As AWS's `credential_process` prints them.
  const sigv4::Keys keys{Secret(json_text(printed, "AccessKeyId")),
                         Secret(json_text(printed, "SecretAccessKey")),
                         Secret(json_text(printed, "SessionToken"))};
  return keys.id.empty() || keys.secret.empty() ? "" : std::string(keys.joined().reveal());
}

Result<Fetched> read_printed(const Secret& output, const Mint& mint) {
  const auto printed = parse_json(output.reveal()).value_or(nullptr);
  auto value = printed_value(printed);
  // Another source may want a document whole, such as a key file.
  if (!printed.is_object() || (value.empty() && mint.depth > 0)) return Fetched{output};
  if (value.empty()) return fail("the JSON that its command printed has no `value`");

  Fetched fetched{Secret::take(value)};
  for (const std::string_view name : {"expires_in", "expires_at", "expires_on", "Expiration"}) {
    if (json_member(printed, name).is_null()) continue;
    const auto given = json_text(printed, name);
    fetched.expires = name == "expires_in" ? expiry_after(given) : expiry_at(given);
    if (!fetched.expires) return fail("the `{}` that its command printed is not a time", name);
    break;
  }
  return fetched;
}

class CommandSource final : public Source {
 public:
  using Source::Source;

  Result<> check() const override {
    auto program = find();
    if (!program) return pass(program);
    return {};
  }

  Task<Result<Fetched>> fetch(Mint& mint) override {
    auto outcome = co_await within(context().time_limit, run());
    if (outcome && !*outcome) co_return pass(*outcome);
    if (outcome) co_return read_printed(**outcome, mint);
    co_return fail("{} did not finish within {:g} s; it must not wait for input", name(),
                   std::chrono::duration<double>(context().time_limit).count());
  }

 private:
  // The arguments may hold a secret, so errors name only the program.
  const std::string& name() const { return argv_.front(); }

  Result<std::filesystem::path> find() const {
    const char* search_path = std::getenv("PATH");
    auto program = find_program(name(), search_path != nullptr ? search_path : "/usr/bin:/bin");
    if (program) return std::move(*program);
    return fail("the program {} is missing or not executable; install it, or give its full path",
                name());
  }

  std::vector<std::string> environment() const {
    std::vector<std::string> entries{"PWD=/"};
    for (char** next = environ; *next != nullptr; ++next) {
      const std::string_view entry = *next;
      const auto variable = entry.substr(0, entry.find('='));
      if (variable == "PWD" || context().secret_variables.contains(variable)) continue;
      entries.emplace_back(entry);
    }
    return entries;
  }

  Result<std::unique_ptr<Child>> start(UniqueFd output) const {
    auto program = find();
    if (!program) return pass(program);
    return Child::start({.program = std::move(*program),
                         .arguments = argv_,
                         .environment = environment(),
                         .fds = {-1, output.get(), -1},
                         .prepare = [] { return ::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0; }});
  }

  Task<Result<Secret>> run() const {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) co_return fail_errno("cannot run {}", name());
    const UniqueFd output(ends[0]);
    auto child = start(UniqueFd(ends[1]));
    if (!child) co_return pass(child);

    // An agent that the program leaves running may keep the pipe open for ever.
    ValueReader reader;
    auto read = co_await unless(read_to_end(reader, output.get()), (*child)->wait());
    if (!read) read = reader.read_from(output.get());
    if (!*read) co_return fail("cannot use the output of {}: {}", name(), read->error().message);

    const int status = co_await (*child)->wait();
    if (status != 0) {
      co_return fail("{} ended with status {}; run it on the host to see why", name(), status);
    }
    co_return reader.value();
  }

  std::vector<std::string> argv_ = list_at(settings(), "argv");
};

std::string command_lifetime(const SourceSettings& /*settings*/) {
  return "a command's value, not revoked";
}

constexpr std::array command_keys{SourceKey{"argv", KeyKind::list, true}};

}  // namespace

const SourceType command_type{.name = "command",
                              .keys = command_keys,
                              .make = make_as<CommandSource>,
                              .lifetime = command_lifetime,
                              .reads_host = true};

}  // namespace postern
