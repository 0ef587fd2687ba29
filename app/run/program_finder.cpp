#include "app/run/program_finder.hpp"

#include "proxy/io/off_loop.hpp"
#include "proxy/ipc/program_messages.hpp"

namespace postern {
namespace {

class ProgramFinder {
 public:
  explicit ProgramFinder(SocketOwners owners)
      : owners_(std::make_shared<SocketOwners>(std::move(owners))) {}

  // One thread at a time, however many connections there are.
  Task<Result<std::string>> find(FindProgram request) {
    while (is_searching_) co_await search_ended_;
    std::function<Result<std::string>()> work = [owners = owners_, request] {
      return owners->program_of(request.client, request.server);
    };
    is_searching_ = true;
    auto name = co_await off_loop(std::move(work));
    is_searching_ = false;
    search_ended_.notify();
    co_return name;
  }

 private:
  std::shared_ptr<SocketOwners> owners_;  // a thread that is stuck outlives this
  bool is_searching_ = false;
  Signal search_ended_;
};

}  // namespace

void offer_programs(ProxyWorkers& proxy, const std::string& session_id, SocketOwners owners) {
  proxy.serve<FindProgram>([finder = std::make_shared<ProgramFinder>(std::move(owners))](
                               FindProgram request, const Descriptors& /*fds*/) {
    return finder->find(std::move(request));
  });
  proxy.of(session_id).notify(OfferPrograms{session_id});
}

}  // namespace postern
