#include "app/run/live/further_commands.hpp"

#include "app/api/socket.hpp"
#include "app/exits/host_exit.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds exec_client_time{10};

Task<> lifeline_cut(int lifeline) {
  Watch watch(lifeline);
  char byte = 0;
  while (::read(lifeline, &byte, 1) < 0 && errno == EAGAIN) co_await watch.readable();
}

}  // namespace

struct FurtherCommands::Waiting {
  Waiting(UniqueFd socket, const std::filesystem::path& path)
      : listener(std::move(socket)), file(path) {}

  Listener listener;
  SocketFileKeeper file;
  std::vector<std::string> command;
  std::vector<std::string> environment;
};

void FurtherCommands::start(Sandbox& sandbox, std::vector<std::string> environment) {
  sandbox_ = &sandbox;
  environment_ = std::move(environment);
}

void FurtherCommands::stop() {
  sandbox_ = nullptr;
  commands_.cancel();
}

Task<Result<std::filesystem::path>> FurtherCommands::admit(std::vector<std::string> command,
                                                           std::string term, std::string by) {
  if (commands_.size() >= limits::further_commands) {
    co_return fail("{} commands have joined this run, which is the most; end one first",
                   limits::further_commands);
  }
  RunChange change{"exec", std::move(by), {{"program", printable(command.front())}}};
  auto logged = co_await session_.log(std::move(change));
  if (!logged) co_return pass(logged);
  if (sandbox_ == nullptr) co_return fail("its sandbox is not running");

  auto path = session_.all().state.control() / (random_id(16) + ".exec");
  auto socket = listen_unix(path);
  if (!socket) co_return pass(socket);
  auto waiting = std::make_unique<Waiting>(std::move(*socket), path);
  waiting->command = std::move(command);
  waiting->environment = environment_;
  // The one variable that belongs to the terminal, and not to the sandbox.
  if (!term.empty()) {
    std::erase_if(waiting->environment, [](const auto& each) { return each.starts_with("TERM="); });
    waiting->environment.push_back("TERM=" + term);
  }
  commands_.spawn(attend(std::move(waiting)));
  co_return path;
}

Task<> FurtherCommands::attend(std::unique_ptr<Waiting> waiting) {
  auto client = co_await within(exec_client_time, waiting->listener.accept());
  if (!client || peer_user(client->get()) != ::geteuid()) co_return;
  const auto lifeline = sandbox_->join(std::move(*client), waiting->command, waiting->environment);
  if (!lifeline) co_return;
  const auto listed = programs_.insert(programs_.end(), printable(waiting->command.front()));
  waiting.reset();
  const auto show = [this] {
    session_.show("commands", join(std::vector(programs_.begin(), programs_.end()), ", "));
  };
  show();
  co_await lifeline_cut(lifeline->get());
  programs_.erase(listed);
  show();
}

}  // namespace postern
