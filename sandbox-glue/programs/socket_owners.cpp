#include "sandbox-glue/programs/socket_owners.hpp"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/core.h>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/programs/program_name.hpp"

namespace postern {
namespace {

constexpr std::size_t remembered_holders = 4;
// A program's next socket mostly has the number of its last, or one just above.
constexpr int descriptors_to_guess = 4;

std::string start_of_proc_file(int directory, const std::string& path) {
  const UniqueFd file(::openat(directory, path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> text{};
  const auto got = file ? ::read(file.get(), text.data(), text.size()) : 0;
  return {text.data(), static_cast<std::size_t>(std::max<ssize_t>(got, 0))};
}

}  // namespace

// For one socket. Each entry that it lists or reads counts against its bound.
class SocketOwners::Search {
 public:
  Search(int processes, std::uint32_t inode)
      : processes_(processes),
        link_(fmt::format("socket:[{}]", inode)),
        info_line_(fmt::format("\nino:\t{}\n", inode)) {}

  bool is_at(int process, int descriptor) {
    std::array<char, 32> target{};
    const auto path = fmt::format("{}/fd/{}", process, descriptor);
    const auto size = ::readlinkat(processes_, path.c_str(), target.data(), target.size());
    if (size >= 0) return std::string_view(target.data(), static_cast<std::size_t>(size)) == link_;
    // Of a process that is not dumpable, only root may enter `fd`.
    return errno == EACCES &&
           start_of_proc_file(processes_, fmt::format("{}/fdinfo/{}", process, descriptor))
               .contains(info_line_);
  }

  std::optional<Holder> in_process(int process) {
    constexpr auto most = limits::program_lookup_descriptors;
    auto descriptors = highest_first(fmt::format("{}/fd", process), most);
    if (descriptors.empty()) descriptors = highest_first(fmt::format("{}/fdinfo", process), most);
    for (const int descriptor : descriptors) {
      if (!spend()) break;
      if (is_at(process, descriptor)) return Holder{process, descriptor};
    }
    return std::nullopt;
  }

  std::optional<Holder> in_any_process() {
    for (const int process : highest_first(".", left_ / 2)) {
      if (!spend()) break;
      if (const auto holder = in_process(process)) return holder;
    }
    return std::nullopt;
  }

 private:
  bool spend() {
    if (left_ == 0) return false;
    --left_;
    return true;
  }

  // The newest are the likeliest.
  std::vector<int> highest_first(const std::string& path, std::size_t most) {
    const UniqueFd directory(
        ::openat(processes_, path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    // Since Linux 6.2 the size of `fd` is the number of descriptors, near which a new one lies.
    if (struct stat status{};
        ::fstat(directory.get(), &status) == 0 && std::cmp_greater(status.st_size, most)) {
      ::lseek(directory.get(), status.st_size - static_cast<off_t>(most / 2), SEEK_SET);
    }
    std::vector<int> numbers;
    alignas(dirent64) std::array<char, 4096> room{};
    while (directory && left_ > 0 && numbers.size() < most) {
      const auto size = ::getdents64(directory.get(), room.data(), room.size());
      if (size <= 0) break;
      for (const char* at = room.data(); at < room.data() + size && spend();) {
        const auto* entry = reinterpret_cast<const dirent64*>(at);
        if (const auto number = parse_integer<int>(entry->d_name)) numbers.push_back(*number);
        at += entry->d_reclen;
      }
    }
    std::ranges::reverse(numbers);
    return numbers;
  }

  int processes_;
  std::string link_;
  std::string info_line_;
  std::size_t left_ = limits::program_lookup_entries;
};

std::string SocketOwners::program_of(const Endpoint& client, const Endpoint& server) {
  const auto inode = inode_of(client, server);
  const auto holder = inode ? holder_of(*inode) : std::nullopt;
  if (!holder) return "";
  std::erase_if(recent_, [&](const Holder& known) { return known.process == holder->process; });
  if (recent_.size() == remembered_holders) recent_.pop_back();
  recent_.insert(recent_.begin(), *holder);
  return program_name(
      start_of_proc_file(processes_.get(), fmt::format("{}/cmdline", holder->process)));
}

// Every exit is IPv4. This also finds an IPv6 socket that has connected to a mapped address.
std::optional<std::uint32_t> SocketOwners::inode_of(const Endpoint& client,
                                                    const Endpoint& server) const {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{};
  request.header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0};
  request.body.sdiag_family = AF_INET;
  request.body.sdiag_protocol = IPPROTO_TCP;
  request.body.id = {.idiag_sport = htons(client.port),
                     .idiag_dport = htons(server.port),
                     .idiag_src = {htonl(client.address.v4())},
                     .idiag_dst = {htonl(server.address.v4())},
                     .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  // The kernel answers inside `send`.
  if (::send(diagnostics_.get(), &request, sizeof request, MSG_DONTWAIT) < 0 ||
      ::recv(diagnostics_.get(), &reply, sizeof reply, MSG_DONTWAIT) != sizeof reply ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || reply.body.idiag_inode == 0) {
    return std::nullopt;
  }
  return reply.body.idiag_inode;
}

std::optional<SocketOwners::Holder> SocketOwners::holder_of(std::uint32_t inode) const {
  Search search(processes_.get(), inode);
  for (const auto& [process, last] : recent_) {
    for (int descriptor = last; descriptor < last + descriptors_to_guess; ++descriptor) {
      if (search.is_at(process, descriptor)) return Holder{process, descriptor};
    }
  }
  if (!recent_.empty()) {
    if (const auto holder = search.in_process(recent_.front().process)) return holder;
  }
  return search.in_any_process();
}

}  // namespace postern
