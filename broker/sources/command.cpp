// `{type: command, argv: [...]}`: what a program of the host prints.
#include <fcntl.h>
#include <sys/prctl.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "broker/sources/source.hpp"
#include "proxy/net/process.hpp"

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

class CommandSource final : public Source {
 public:
  CommandSource(std::vector<std::string> argv, const SourceContext& context)
      : argv_(std::move(argv)), context_(context) {}

  Result<> check() const override {
    auto program = find();
    if (!program) return pass(program);
    return {};
  }

  Task<Result<Fetched>> fetch(Lessee /*lessee*/) override {
    auto outcome = co_await within(context_.time_limit, run());
    if (outcome) co_return std::move(*outcome);
    co_return fail("{} did not finish within {:g} s; it must not wait for input", name(),
                   std::chrono::duration<double>(context_.time_limit).count());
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
      if (variable == "PWD" || context_.secret_variables.contains(variable)) continue;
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

  Task<Result<Fetched>> run() const {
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
    co_return Fetched{reader.value()};
  }

  std::vector<std::string> argv_;
  const SourceContext& context_;
};

}  // namespace

MadeSource make_command_source(const SourceSettings& settings, SourceContext& context) {
  const auto argv = settings.lists.find("argv");
  if (argv == settings.lists.end() || argv->second.empty()) {
    return fail("a source of type command needs `argv`");
  }
  return std::make_shared<CommandSource>(argv->second, context);
}

}  // namespace postern
