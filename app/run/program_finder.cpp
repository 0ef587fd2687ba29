#include "app/run/program_finder.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "proxy/ipc/program_messages.hpp"

namespace postern {
namespace {

// One thread does every look-up, since on a busy machine a new one waits milliseconds for a core.
// It starts with the first connection. It may get stuck, so nothing joins it.
class ProgramFinder {
 public:
  explicit ProgramFinder(SocketOwners owners)
      : shared_(std::make_shared<Shared>(std::move(owners))) {}
  ProgramFinder(const ProgramFinder&) = delete;
  ProgramFinder& operator=(const ProgramFinder&) = delete;
  ~ProgramFinder() { enqueue(nullptr); }

  Task<Result<std::string>> find(FindProgram request) {
    if (auto started = start(); !started) co_return pass(started);
    const auto lookup = std::make_shared<Lookup>(std::move(request));
    enqueue(lookup);
    co_await lookup->done.rung();
    co_return lookup->name;
  }

 private:
  struct Lookup {
    explicit Lookup(FindProgram wanted) : request(std::move(wanted)) {}
    FindProgram request;
    std::string name;
    Bell done;
  };
  struct Shared {
    explicit Shared(SocketOwners given) : owners(std::move(given)) {}
    SocketOwners owners;
    std::mutex mutex;
    std::condition_variable filled;
    std::deque<std::shared_ptr<Lookup>> queue;  // the proxy bounds it; null ends the thread
  };

  static std::shared_ptr<Lookup> dequeue(Shared& shared) {
    std::unique_lock lock(shared.mutex);
    shared.filled.wait(lock, [&shared] { return !shared.queue.empty(); });
    auto lookup = std::move(shared.queue.front());
    shared.queue.pop_front();
    return lookup;
  }

  void enqueue(std::shared_ptr<Lookup> lookup) {
    {
      const std::scoped_lock lock(shared_->mutex);
      shared_->queue.push_back(std::move(lookup));
    }
    shared_->filled.notify_one();
  }

  Result<> start() {
    if (started_) return {};
    try {
      std::thread([shared = shared_] {
        while (const auto lookup = dequeue(*shared)) {
          lookup->name = shared->owners.program_of(lookup->request.client, lookup->request.server);
          lookup->done.ring();
        }
      }).detach();
    } catch (const std::system_error& error) {
      return fail("cannot start a thread: {}", error.what());
    }
    started_ = true;
    return {};
  }

  std::shared_ptr<Shared> shared_;
  bool started_ = false;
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
